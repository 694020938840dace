// Stands in for TFLite Micro's C++ library. It runs the one model of test_wrapper.py:
// y = x + noise + state_in, and state_out = 2 * y. Like the real one, it overwrites its inputs.
// With RESHAPE defined, it copies its input instead.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum TfLiteStatus { kTfLiteOk, kTfLiteError };

struct TfLiteTensor {
    struct { void *data; } data;
};

namespace tflite {

class MicroInterpreter {
  public:
    template <typename Resolver>
    MicroInterpreter(const void *, Resolver &, uint8_t *arena, size_t size) : size_(size) {
        for (int i = 0; i < 5; i++) tensors_[i].data.data = arena + 16 * i;
    }
    TfLiteStatus AllocateTensors() { return size_ >= 80 ? kTfLiteOk : kTfLiteError; }
    size_t arena_used_bytes() const { return 80; }
    TfLiteTensor *input(int position) { return &tensors_[position]; }
    TfLiteTensor *output(int position) { return &tensors_[3 + position]; }
    TfLiteStatus Invoke() {
#ifdef RESHAPE
        memcpy(at(3), at(0), 16);
        return kTfLiteOk;
#endif
        for (int i = 0; i < 4; i++) {
            at(3)[i] = at(0)[i] + at(1)[i] + at(2)[i];
            at(4)[i] = 2 * at(3)[i];
            at(0)[i] = at(1)[i] = at(2)[i] = -99;
        }
        return kTfLiteOk;
    }

  private:
    float *at(int index) { return static_cast<float *>(tensors_[index].data.data); }
    TfLiteTensor tensors_[5];
    size_t size_;
};

}  // namespace tflite
