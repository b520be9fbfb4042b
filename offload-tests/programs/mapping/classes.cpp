// C++: `this`, references, lambdas and templates.
// @also O0

#include "check.h"

template <typename T> class Buffer {
public:
  explicit Buffer(int length) : length(length), data(new T[length]()) {
#pragma omp target enter data map(to : this[0 : 1], data[0 : length])
  }
  ~Buffer() {
#pragma omp target exit data map(delete : data[0 : length], this[0 : 1])
    delete[] data;
  }
  void add(T step) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < length; i++)
      data[i] += step * i;
  }
  T fetch(int index) {
#pragma omp target update from(data[index : 1])
    return data[index];
  }

  int length;
  T *data;
};

CHECK(an_object_that_maps_itself) {
  const void *object, *data;
  {
    Buffer<long> longs(50);
    Buffer<float> floats(9);
    longs.add(2), floats.add(0.5f), longs.add(3);
    EXPECT(longs.fetch(49) == 245 && floats.fetch(8) == 4.f);
    object = &longs, data = longs.data;
  }
  EXPECT(!PRESENT(object) && !PRESENT(data));
}

CHECK(members_are_mapped_through_this) {
  struct Counter {
    int step = 3, total = 1;
    void advance() {
#pragma omp target
      total += step;
    }
  } counter;
  counter.advance(), counter.advance();
  EXPECT_EQ(counter.total, 7);
}

CHECK(references) {
  int x = 1, store[3] = {1, 2, 3}, *pointer = store;
  int &reference = x, *&pointer_reference = pointer;
#pragma omp target map(tofrom : reference, pointer_reference[0 : 3])
  reference += pointer_reference[2]++;
  EXPECT(x == 4 && store[2] == 4 && pointer == store);
}

CHECK(a_reference_member) {
  int x = 1;
  struct Holder {
    int &value;
    void increment() {
#pragma omp target map(tofrom : value)
      value++;
    }
  } holder{x};
  holder.increment();
  EXPECT(x == 2 && &holder.value == &x);
}

template <typename Body> static void for_each(int count, Body body) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++)
    body(i);
}

CHECK(a_lambda_that_captures_by_value) {
  int store[20] = {}, *p = store, factor = 3;
#pragma omp target data map(tofrom : store)
  for_each(20, [=](int i) { p[i] = factor * i; });
  EXPECT_EQ(store[19], 57);
}

CHECK(a_lambda_that_captures_by_reference) {
  int x = 1, store[2] = {5, 6};
  auto body = [&] { store[1] += x++; };
#pragma omp target map(tofrom : x, store)
  body();
  EXPECT(x == 2 && store[1] == 7);
  // Its captures must be the host's again.
  body();
  EXPECT(x == 3 && store[1] == 9);
}
