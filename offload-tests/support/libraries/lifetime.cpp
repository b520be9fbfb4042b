// A library whose device object shows when it is constructed and destroyed.

#pragma omp begin declare target
static volatile int initial = 17;

struct Witness {
  int value;
  int *destroyed = nullptr;
  Witness() : value(initial) {}
  ~Witness() {
    if (destroyed)
      *destroyed += value;
  }
};
Witness witness;
#pragma omp end declare target

// `destroyed` is device memory. Returns the value that the device's object had.
extern "C" int watch(int *destroyed) {
  int value = 0;
#pragma omp target is_device_ptr(destroyed) map(from : value)
  witness.destroyed = destroyed, value = witness.value++;
  return value;
}
