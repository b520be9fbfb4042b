// Diffuses heat round a ring that is split among MPI ranks. Each rank keeps its part on a device,
// and after each step trades only its two edge cells with its neighbours.
//
//   OMPI_CC=clang-19 mpicc -O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu halo.c -lm -o halo
//   mpirun -n 4 outboard run --device-per-rank ./halo
#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

// A rank's own cells are 1 to CELLS. Cells 0 and CELLS + 1 are the halo: copies of its neighbours'.
enum { CELLS = 256, STEPS = 100, WAVES = 5 };
static const double RATE = 0.25;

static void exchange_halo(double *cells, int left, int right) {
#pragma omp target update from(cells[1:1])
#pragma omp target update from(cells[CELLS:1])
  MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, left, 0, &cells[CELLS + 1], 1, MPI_DOUBLE, right, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&cells[CELLS], 1, MPI_DOUBLE, right, 1, &cells[0], 1, MPI_DOUBLE, left, 1,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma omp target update to(cells[0:1])
#pragma omp target update to(cells[CELLS + 1:1])
}

static void diffuse(const double *from, double *to) {
#pragma omp target teams distribute parallel for
  for (int i = 1; i <= CELLS; i++) to[i] = from[i] + RATE * (from[i - 1] - 2 * from[i] + from[i + 1]);
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;

  static double storage[2][CELLS + 2];
  double *even = storage[0], *odd = storage[1];
  double angle = 2 * M_PI * WAVES / (CELLS * ranks);
  for (int i = 1; i <= CELLS; i++) even[i] = sin(angle * (rank * CELLS + i));

#pragma omp target data map(tofrom : even[:CELLS + 2]) map(alloc : odd[:CELLS + 2])
  for (int step = 0; step < STEPS; step += 2) {
    exchange_halo(even, left, right);
    diffuse(even, odd);
    exchange_halo(odd, left, right);
    diffuse(odd, even);
  }

  // A sine keeps its shape, and each step scales it by the same factor.
  double scale = pow(1 - 2 * RATE * (1 - cos(angle)), STEPS);
  int wrong = 0;
  for (int i = 1; i <= CELLS; i++)
    wrong += !(fabs(even[i] - scale * sin(angle * (rank * CELLS + i))) < 1e-12);

  int device;
#pragma omp target map(from : device)
  device = omp_is_initial_device() ? -1 : omp_get_device_num();
  printf("rank %d of %d ran on device %d: %d wrong cells\n", rank, ranks, device, wrong);
  MPI_Finalize();
  return wrong == 0 && device >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
