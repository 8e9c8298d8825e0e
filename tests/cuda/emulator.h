// Enough of CUDA to run our kernels on a CPU. A block's threads are coroutines, which take turns at each
// barrier. Blocks run last first and threads either way, so a kernel that counts on an order goes wrong.
#include <stdlib.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static

#define MATH(name) \
    static float name(float x) { return __builtin_##name##f(x); } \
    static double name(double x) { return __builtin_##name(x); }
namespace cuda {
MATH(sqrt) MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(tanh) MATH(sin) MATH(cos) MATH(erf)
MATH(exp2) MATH(log2) MATH(log10) MATH(tan) MATH(sinh) MATH(cosh)
MATH(asin) MATH(acos) MATH(atan) MATH(asinh) MATH(acosh) MATH(atanh)
MATH(floor) MATH(ceil) MATH(trunc) MATH(rint)
static float pow(float x, float y) { return __builtin_powf(x, y); }
static double pow(double x, double y) { return __builtin_pow(x, y); }
template <class T> T normcdf(T x) { return __builtin_erfc(-x * 0.7071067811865476) / 2; }
template <class T> void atomicAdd(T* total, T term) { *total += term; }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

static struct { int x; } threadIdx, blockIdx;
static void *scheduler[5], *threads[1024][5];
static char stacks[1024][1 << 16];
static void (*body)();
static int started, at_barrier;

// After its start, a coroutine switches by the built-in jumps, which make no system call.
__attribute__((noinline)) static void jump(void** place) { __builtin_longjmp(place, 1); }

static void __syncthreads() {
    at_barrier++;
    if (!__builtin_setjmp(threads[threadIdx.x])) jump(scheduler);
}

static void live() {
    for (;;) {  // one pass for each block
        if (!__builtin_setjmp(threads[threadIdx.x])) jump(scheduler);
        body();
    }
}

static void start(int thread) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
    makecontext(&context, live, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

static void resume(int thread) {
    if (!__builtin_setjmp(scheduler)) jump(threads[thread]);
}

static void run_block(int count) {
    for (; started < count; started++) start(threadIdx.x = started);
    do {
        at_barrier = 0;
        const int backwards = rand() % 2;
        for (int turn = 0; turn < count; turn++) resume(threadIdx.x = backwards ? count - 1 - turn : turn);
        if (at_barrier != 0 && at_barrier != count) abort();  // on a card, that is undefined
    } while (at_barrier);
}

static void** arguments;
extern "C" void launch(void (*kernel)(), int blocks, int count, void** given) {
    body = kernel, arguments = given;
    for (blockIdx.x = blocks - 1; blockIdx.x >= 0; blockIdx.x--) run_block(count);
}
}
