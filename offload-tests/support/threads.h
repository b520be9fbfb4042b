// Plain threads, which libomp did not start.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

// Runs `body` on `count` threads, each given its number, and waits for them.
static inline void run_threads(int count, void *(*body)(void *)) {
  pthread_t threads[count];
  for (intptr_t i = 0; i < count; i++)
    if (pthread_create(&threads[i], NULL, body, (void *)i))
      abort();
  for (int i = 0; i < count; i++)
    pthread_join(threads[i], NULL);
}
