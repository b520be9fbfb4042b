// A library that works on data which its caller may have mapped.

struct vector {
  int length;
  int *data;
};

void enter_vector(struct vector *v) {
#pragma omp target enter data map(to : v[0 : 1], v->data[0 : v->length])
}

void exit_vector(struct vector *v) {
#pragma omp target exit data map(from : v[0 : 1], v->data[0 : v->length])
}

// Adds to each element, and returns their new sum.
int add_to_vector(struct vector *v, int step) {
  int sum = 0;
#pragma omp target teams distribute parallel for map(tofrom : v[0 : 1], v->data[0 : v->length])    \
    reduction(+ : sum)
  for (int i = 0; i < v->length; i++)
    sum += v->data[i] += step;
  return sum;
}
