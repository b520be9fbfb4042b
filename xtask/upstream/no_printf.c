// Debian's AMD device runtime prints through LLVM's GPU libc, which Debian does not package. These
// let programs link, with the printf that LLVM's own builds without that libc have: one that fails.
void *stdout;
int rpc_fprintf(void *stream, const char *format, void *arguments, unsigned long size) { return -1; }
