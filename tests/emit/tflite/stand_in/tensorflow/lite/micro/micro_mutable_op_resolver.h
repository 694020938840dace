namespace tflite {

template <unsigned Count>
struct MicroMutableOpResolver {
    void AddAdd() {}
    void AddReshape() {}
};

}  // namespace tflite
