// LLVM's allocation routines, which omp.h does not declare.
#pragma once

#include <stddef.h>

void *llvm_omp_target_alloc_device(size_t size, int device);
void *llvm_omp_target_alloc_host(size_t size, int device);
void *llvm_omp_target_alloc_shared(size_t size, int device);
void llvm_omp_target_free_device(void *memory, int device);
void llvm_omp_target_free_host(void *memory, int device);
void llvm_omp_target_free_shared(void *memory, int device);
void *llvm_omp_target_lock_mem(void *memory, size_t size, int device);
void llvm_omp_target_unlock_mem(void *memory, int device);
