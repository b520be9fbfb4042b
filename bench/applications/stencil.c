// Diffusion by a box filter, in a program that maps its arrays anew in each step.
#include "../cases.h"
#include <math.h>
#include <stdlib.h>

struct field {
  int side, radius, steps;
  double *now, *next;
  long age;
};

// The filter raises the paraboloid x^2 + y^2 by this much, which gives the boundary and the check.
static double rise(int radius) { return 2.0 * radius * (radius + 1) / 3; }

static void step(const double *in, double *out, int side, int radius) {
  int n = side * side, width = 2 * radius + 1;
  double boundary_rise = rise(radius);
#pragma omp target teams distribute parallel for collapse(2) map(to : in[:n]) map(from : out[:n])
  for (int y = 0; y < side; y++)
    for (int x = 0; x < side; x++) {
      if (x < radius || y < radius || x >= side - radius || y >= side - radius) {
        out[y * side + x] = in[y * side + x] + boundary_rise;
        continue;
      }
      double sum = 0;
      for (int j = y - radius; j <= y + radius; j++)
        for (int i = x - radius; i <= x + radius; i++) sum += in[j * side + i];
      out[y * side + x] = sum / (width * width);
    }
}

static void diffuse(void *argument) {
  struct field *field = argument;
  for (int s = 0; s < field->steps; s++, field->age++) {
    double *old = field->now;
    step(old, field->next, field->side, field->radius);
    field->now = field->next;
    field->next = old;
  }
}

static double paraboloid(int side, int i) {
  int x = i % side, y = i / side;
  return x * x + y * y;
}

static double run(size_t is_large) {
  struct field field = is_large ? (struct field){LARGE(1024, 512), LARGE(64, 8), 2}
                                : (struct field){128, 1, 50};
  int n = field.side * field.side;
  field.now = filled(n, 0);
  field.next = filled(n, 0);
  for (int i = 0; i < n; i++) field.now[i] = paraboloid(field.side, i);
  double seconds = timed(diffuse, &field);
  for (int i = 0; i < n; i++) {
    double exact = paraboloid(field.side, i) + field.age * rise(field.radius);
    require(fabs(field.now[i] - exact) < 1e-3, "the diffused field");
  }
  free(field.now);
  free(field.next);
  return seconds;
}

void measure_stencil(void) {
  measure("applications/stencil_small", run, 0);
  measure("applications/stencil_large", run, 1);
}
