// Divides the stand-in's log, and calls the stand-in as another library would.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

// The name is no constant and dlopen no import, so the runtime cannot tell that the program uses
// the driver.
__attribute__((used)) static char driver[] = "libcuda.so.1";
#define DRIVER ((void *(*)(const char *, int))dlsym(RTLD_DEFAULT, "dlopen"))(driver, RTLD_NOW)
#define CUDA(name, ...) ((int (*)())dlsym(DRIVER, #name))(__VA_ARGS__)

static inline void mark_log(void) {
  int file = open(getenv("CUDA_STAND_IN_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
  if (write(file, "mark\n", 5) != 5 || close(file))
    abort();
}

// A fork waits for the early start. The child runs the exit handlers.
static inline void await_early_start(void) {
  int status = -1;
  if (fork() == 0)
    exit(0);
  if (wait(&status) < 0 || status != 0)
    abort();
}
