// Finds the steady temperature of a square plate whose top edge is hot, by red-black successive
// over-relaxation on an OpenMP device, and draws it. Nothing here is particular to Outboard.
//
//   clang-19 -O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu heat.c -o heat
//   outboard run ./heat
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 257, CELLS = SIDE * SIDE, MAX_SWEEPS = 10000 };
static const double HOT = 100, RELAXATION = 1.975, TOLERANCE = 1e-7;

// Relaxes the cells of one colour of the chessboard, and returns the largest change.
static double relax(double *plate, int colour) {
  double largest = 0;
#pragma omp target teams distribute parallel for collapse(2) reduction(max : largest)
  for (int y = 1; y < SIDE - 1; y++)
    for (int x = 1; x < SIDE - 1; x++) {
      if ((x + y) % 2 != colour) continue;
      double *cell = &plate[y * SIDE + x];
      double change = (cell[-1] + cell[1] + cell[-SIDE] + cell[SIDE]) / 4 - *cell;
      *cell += RELAXATION * change;
      double size = change < 0 ? -change : change;
      if (size > largest) largest = size;
    }
  return largest;
}

static void draw(const double *plate) {
  for (int y = 4; y < SIDE; y += 16) {
    for (int x = 2; x < SIDE; x += 6) putchar(" .:-=+*#%@"[(int)(plate[y * SIDE + x] / HOT * 9.99)]);
    putchar('\n');
  }
}

int main(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  if (on_host) {
    fprintf(stderr, "heat: no device took the work\n");
    return 1;
  }

  static double cells[CELLS];
  double *plate = cells;
  for (int x = 0; x < SIDE; x++) plate[x] = HOT;

  int sweeps = 0;
  double start = omp_get_wtime();
#pragma omp target data map(tofrom : plate[:CELLS])
  for (double change = HOT; change > TOLERANCE && sweeps < MAX_SWEEPS; sweeps++)
    change = relax(plate, 0) + relax(plate, 1);
  double seconds = omp_get_wtime() - start;

  draw(plate);
  // Four such plates, each turned a quarter further, add up to one that is hot all over.
  double centre = plate[CELLS / 2], exact = HOT / 4;
  printf("%d sweeps over %d x %d cells on device %d took %.2f s.\n", sweeps, SIDE, SIDE,
         omp_get_default_device(), seconds);
  printf("The centre is at %.4f degrees; the exact answer is %.0f.\n", centre, exact);
  return fabs(centre - exact) < 1e-3 ? EXIT_SUCCESS : EXIT_FAILURE;
}
