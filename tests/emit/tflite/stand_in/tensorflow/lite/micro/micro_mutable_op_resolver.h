namespace tflite {

template <unsigned Count>
struct MicroMutableOpResolver {
    void AddAdd() {}
};

}  // namespace tflite
