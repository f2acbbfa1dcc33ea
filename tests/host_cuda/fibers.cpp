// Runs a CUDA grid on one host thread: blocks in turn, and a block's threads as fibers.
//
// The schedule is legal but unkind. A warp runs all the way to its next barrier before another
// starts, and a lane to its next shuffle, so a missing barrier shows as a stale read. Blocks, warps
// and lanes run in reverse on every other launch or block. Shared memory starts as NaN.
//
// This file is compiled without the sanitizers, which cannot follow a jump between stacks.
#include <cuda_runtime.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

dim3 threadIdx, blockIdx;

namespace dcpfast::cuda {
alignas(16) unsigned char shared_memory[64 * 1024];
}

namespace fibers {
namespace {

constexpr int kWarp = 32, kMaxThreads = 1024;
constexpr std::size_t kMaxShared = 48 * 1024, kStackBytes = 256 * 1024;

enum class State { kReady, kAtShuffle, kAtBarrier, kDone };

struct Fiber {
  void* context[5];  // for __builtin_setjmp, which unlike swapcontext makes no system call
  State state;
  int line, step;  // of the barrier or shuffle that it waits at
  unsigned mask;
  unsigned long long offered, received;
};

Fiber fibers[kMaxThreads];
void* scheduler[5];
int started = 0;
void (*thread_body)(const void*);
const void* thread_argument;
thread_local int current_device = -1;

[[noreturn]] void fail(const char* fault, int line) {
  std::fprintf(stderr, "host CUDA: %s, on line %d in block %u\n", fault, line, blockIdx.x);
  std::abort();
}

// noipa: the compiler must not conclude that a call never comes back through __builtin_setjmp.
[[gnu::noipa]] void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void enter(const ucontext_t& context) { setcontext(&context); }

[[gnu::noipa]] void switch_to(void** from, void** to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void wait(State state, int line) {
  Fiber& self = fibers[threadIdx.x];
  self.state = state, self.line = line;
  switch_to(self.context, scheduler);
}

void serve_forever() {
  for (;;) {
    wait(State::kDone, 0);
    thread_body(thread_argument);
  }
}

[[gnu::noipa]] void start_fiber(int thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  context.uc_stack.ss_size = kStackBytes - 576 * (thread % 64);  // spreads them over the cache
  makecontext(&context, serve_forever, 0);
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler) == 0) enter(context);
}

// Completes each shuffle that all the lanes of its mask have reached. Returns whether any did.
bool complete_shuffles(Fiber* warp) {
  bool completed = false;
  for (int lane = 0; lane < kWarp; ++lane) {
    const Fiber& first = warp[lane];
    if (first.state != State::kAtShuffle) continue;
    if (!(first.mask >> lane & 1)) fail("a lane is not in its own shuffle mask", first.line);
    bool all_here = true;
    for (unsigned rest = first.mask; rest && all_here; rest &= rest - 1) {
      const Fiber& other = warp[__builtin_ctz(rest)];
      all_here =
          other.state == State::kAtShuffle && other.mask == first.mask && other.line == first.line;
    }
    for (unsigned rest = all_here ? first.mask : 0; rest; rest &= rest - 1) {
      const int member = __builtin_ctz(rest), source = member ^ warp[member].step;
      if (source >= kWarp || !(first.mask >> source & 1))
        fail("a shuffle reads outside its mask", first.line);
      warp[member].received = warp[source].offered;
      warp[member].state = State::kReady;
    }
    completed |= all_here;
  }
  return completed;
}

void run_warp(int first, bool reversed) {
  do {
    for (int at = 0; at < kWarp; ++at) {
      threadIdx.x = first + (reversed ? kWarp - 1 - at : at);
      if (fibers[threadIdx.x].state == State::kReady)
        switch_to(scheduler, fibers[threadIdx.x].context);
    }
  } while (complete_shuffles(fibers + first));
}

void run_block(int threads, bool reversed) {
  do {
    for (int thread = 0; thread < threads; ++thread) fibers[thread].state = State::kReady;
    for (int at = 0; at < threads; at += kWarp)
      run_warp(reversed ? threads - kWarp - at : at, reversed);
    for (int thread = 0; thread < threads; ++thread) {
      const Fiber& fiber = fibers[thread];
      if (fiber.state == State::kAtShuffle) fail("some lanes of a mask miss a shuffle", fiber.line);
      if (fiber.line != fibers[0].line)
        fail("some threads miss a barrier", fiber.line ? fiber.line : fibers[0].line);
    }
  } while (fibers[0].state == State::kAtBarrier);
}

}  // namespace

cudaError_t run_grid(const cudaLaunchConfig_t& config, void (*thread)(const void*),
                     const void* argument) {
  using dcpfast::cuda::shared_memory;
  static bool reversed = false;
  const unsigned blocks = config.gridDim.x, threads = config.blockDim.x;
  // The tests number their one device 0, and their streams from 1.
  if (current_device != 0) return cudaErrorInvalidDevice;
  if (!config.stream || blocks == 0 || blocks > 0x7fffffff || threads == 0 ||
      threads % kWarp != 0 || threads > kMaxThreads || config.dynamicSmemBytes > kMaxShared)
    return cudaErrorInvalidValue;

  while (started < int(threads)) start_fiber(started++);
  thread_body = thread, thread_argument = argument;
  __asan_poison_memory_region(shared_memory, sizeof shared_memory);
  __asan_unpoison_memory_region(shared_memory, config.dynamicSmemBytes);
  reversed = !reversed;
  for (unsigned at = 0; at < blocks; ++at) {
    blockIdx.x = reversed ? blocks - 1 - at : at;
    std::memset(shared_memory, 0xff, config.dynamicSmemBytes);
    run_block(threads, reversed != at % 2);
  }
  return cudaSuccess;
}

unsigned long long shuffle_xor(unsigned mask, unsigned long long bits, int step, int line) {
  Fiber& self = fibers[threadIdx.x];
  self.mask = mask, self.offered = bits, self.step = step;
  wait(State::kAtShuffle, line);
  return self.received;
}

}  // namespace fibers

void __syncthreads(int line) { fibers::wait(fibers::State::kAtBarrier, line); }

cudaError_t cudaSetDevice(int device) {
  if (device != 0) return cudaErrorInvalidDevice;
  fibers::current_device = device;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorInvalidDevice ? "invalid device ordinal" : "invalid argument";
}
