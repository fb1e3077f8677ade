// Code for the loader's test, with each kind of reference that a kernel makes.

#include <math.h>
#include <string.h>

#ifdef WRITABLE
int count;
#endif

#ifdef FOREIGN
int getpid(void);
int pid(void) { return getpid(); }
#endif

static const double kTable[] __attribute__((aligned(64))) = {0.5, 1.5, 2.5};

__attribute__((noinline)) double lookup(int i) { return kTable[i]; }
const void* table(void) { return kTable; }
double compute(int i, float x) { return pow(lookup(i), 2.25) + lgammaf(x); }
void* move(void* to, const void* from, size_t n) {
  return memmove(to, from, n);
}

static double (*const kFunctions[])(double) = {sin, cos, tanh};
double apply(int i, double x) { return kFunctions[i](x); }
