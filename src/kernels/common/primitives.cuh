// Every instruction that plain C++ cannot say. tests/kernels/emulator has a twin of this file for
// CPUs.

#define INLINE __device__ __forceinline__
#define RESIDENT_KERNEL(threads, blocks) \
  extern "C" __global__ __launch_bounds__(threads, blocks) void
#define KERNEL(threads) RESIDENT_KERNEL(threads, 1)
#define GRID_CONSTANT const __grid_constant__

INLINE int thread_index() {
  __builtin_assume(threadIdx.x < 1024);
  return threadIdx.x;
}
INLINE int block_index() { return blockIdx.x; }
INLINE int block_count() { return gridDim.x; }
/// Tells the compiler that a warp agrees on a value, so that it stays in uniform registers.
INLINE int uniform(int value) { return __shfl_sync(0xffffffff, value, 0); }

/// The value of the lane whose number differs in these bits. The whole warp must call it.
INLINE float from_partner(float value, int bits) {
  return __shfl_xor_sync(0xffffffff, value, bits);
}

INLINE void sync_warp() { __syncwarp(); }
INLINE void sync_block() { __syncthreads(); }
/// As sync_block(), and true for all if it is for one.
INLINE bool any_in_block(bool value) { return __syncthreads_or(value); }
/// Keeps the compiler from moving a load before a store of another type.
INLINE void order_memory() { asm volatile("" ::: "memory"); }
/// Keeps it from working a value out again at each use, to save a register.
INLINE void keep_in_register(u32& value) { asm volatile("" : "+r"(value)); }
/// The same for an address in global memory.
template <typename Value>
INLINE void keep_in_register(Value*& address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
}
INLINE void sync_team(int team, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(team + 1), "r"(threads) : "memory");
}

// Numbers

INLINE float float_from_bits(u32 bits) { return __uint_as_float(bits); }
INLINE u32 bits_of(float value) { return __float_as_uint(value); }
INLINE float magnitude(float value) { return fabsf(value); }

/// These are within a few roundings, and take subnormal numbers for 0.
INLINE float reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}
INLINE float power_of_two(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}
INLINE float exponential(float value) { return power_of_two(value * 1.44269504F); }
INLINE float sine(float value) { return __sinf(value); }
INLINE float sigmoid(float value) { return reciprocal(1 + exponential(-value)); }
INLINE float inverse_root(float value) { return rsqrtf(value); }
INLINE double square_root(double value) { return __dsqrt_rn(value); }

/// The low halves of two words as one word, or the high halves.
INLINE u32 join_halves(u32 a, u32 b, bool high) {
  return __byte_perm(a, b, high ? 0x7632 : 0x5410);
}

INLINE float half_to_float(u16 half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

INLINE u16 float_to_half(float value) {
  u16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

#if __CUDA_ARCH__ >= 800 && ELEMENT_TYPE != TF32 && INSTRUCTIONS != MMA_TURING
#define HAS_PAIR_CONVERSION
#if ELEMENT_TYPE == FP16
#define PAIR_TYPE "f16x2"
#else
#define PAIR_TYPE "bf16x2"
#endif
template <bool RECTIFY>
INLINE u32 convert_pair(float low, float high) {
  u32 pair;
  if constexpr (RECTIFY) {
    asm("cvt.rn.relu." PAIR_TYPE ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn." PAIR_TYPE ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}
#endif

// Global and shared memory

template <typename Value>
INLINE Value load_global(const Value* address) {
  return __ldg(address);
}

template <int COUNT>
INLINE Words<COUNT> load_words(const Words<COUNT>* address) {
  if constexpr (COUNT == 4) {
    const uint4 all = __ldg(reinterpret_cast<const uint4*>(address));
    return {all.x, all.y, all.z, all.w};
  } else if constexpr (COUNT == 2) {
    const uint2 both = __ldg(reinterpret_cast<const uint2*>(address));
    return {both.x, both.y};
  } else {
    return {__ldg(address->word)};
  }
}

/// Starts to bring an address into the L2 cache.
INLINE void prefetch_global(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

template <typename Value>
INLINE void store_global(void* address, Value value) {
  *static_cast<Value*>(address) = value;
}

// Left to itself, the compiler often makes a store of each word.
INLINE void store_global(void* address, Words<4> words) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words.word[0]),
               "r"(words.word[1]), "r"(words.word[2]), "r"(words.word[3]));
}
INLINE void store_global(void* address, Words<2> words) {
  asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(words.word[0]),
               "r"(words.word[1]));
}

extern __shared__ __align__(1024) unsigned char shared_memory[];

/// Shared memory is addressed by offsets from its start, but by the hardware from this base.
INLINE u32 shared_base() { return static_cast<u32>(__cvta_generic_to_shared(shared_memory)); }

template <typename Value>
INLINE Value load_shared(u32 offset) {
  return *reinterpret_cast<const Value*>(shared_memory + offset);
}

template <typename Value>
INLINE void store_shared(u32 offset, Value value) {
  *reinterpret_cast<Value*>(shared_memory + offset) = value;
}

/// Copies to shared memory, or writes zeros if not `valid`.
template <int BYTES>
INLINE void copy_async(u32 offset, const void* source, bool valid) {
#if SYNCHRONOUS_COPIES
  using Unit = Words<BYTES / 4>;
  store_shared(offset, valid ? *static_cast<const Unit*>(source) : Unit{});
#else
  const u32 target = shared_base() + offset;
  if constexpr (BYTES == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
                 "r"(valid ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(target), "l"(source),
                 "n"(BYTES), "r"(valid ? BYTES : 0)
                 : "memory");
  }
#endif
}

INLINE void commit_copies() {
#if !SYNCHRONOUS_COPIES
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING>
INLINE void wait_for_copies() {
#if !SYNCHRONOUS_COPIES
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

/// Makes this thread's writes to shared memory visible to wgmma and TMA.
INLINE void publish_shared() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// The Tensor Memory Accelerator

/// True in one thread of a warp, all of which must call it.
INLINE bool elected() {
  u32 chosen;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }"
               : "=r"(chosen));
  return chosen;
}

INLINE void init_barrier(u32 barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_base() + barrier) : "memory");
}

INLINE void expect_bytes(u32 barrier, u32 bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_base() + barrier),
      "r"(bytes)
      : "memory");
}

INLINE void wait_for_barrier(u32 barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again; }" ::"r"(shared_base() + barrier),
      "r"(parity)
      : "memory");
}

INLINE void tma_load(u32 offset, const TensorMap& map, int channel, const Point& origin,
                     u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(shared_base() + offset),
      "l"(&map), "r"(channel), "r"(origin.at[3]), "r"(origin.at[2]), "r"(origin.at[1]),
      "r"(origin.at[0]), "r"(shared_base() + barrier)
      : "memory");
}

INLINE void bulk_load(u32 offset, const void* source, u32 bytes, u32 barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_base() + offset),
      "l"(source), "r"(bytes), "r"(shared_base() + barrier)
      : "memory");
}

// Matrix instructions

#define LDMATRIX_4(modifier)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                        \
               : "r"(shared_base() + row)                                                  \
               : "memory")
#define LDMATRIX_2(modifier)                                                         \
  asm volatile("ldmatrix.sync.aligned.m8n8.x2" modifier ".shared.b16 {%0,%1}, [%2];" \
               : "=r"(to[0]), "=r"(to[1])                                            \
               : "r"(shared_base() + row)                                            \
               : "memory")

/// Loads 2 or 4 matrices of 8 rows by 16 bytes. Lane `l` names row `l % 8` of matrix `l / 8`.
template <int COUNT, bool TRANSPOSE = false>
INLINE void load_matrices(u32* to, u32 row) {
  if constexpr (COUNT == 4 && TRANSPOSE) LDMATRIX_4(".trans");
  if constexpr (COUNT == 4 && !TRANSPOSE) LDMATRIX_4("");
  if constexpr (COUNT == 2 && TRANSPOSE) LDMATRIX_2(".trans");
  if constexpr (COUNT == 2 && !TRANSPOSE) LDMATRIX_2("");
}

#if ELEMENT_TYPE == FP16
#define MMA_TYPES ".row.col.f32.f16.f16.f32"
#elif ELEMENT_TYPE == BF16
#define MMA_TYPES ".row.col.f32.bf16.bf16.f32"
#else
#define MMA_TYPES ".row.col.f32.tf32.tf32.f32"
#endif
#if ELEMENT_TYPE == TF32
#define MMA_ONE_CHUNK "mma.sync.aligned.m16n8k4" MMA_TYPES
#define MMA_TWO_CHUNKS "mma.sync.aligned.m16n8k8" MMA_TYPES
#else
#define MMA_ONE_CHUNK "mma.sync.aligned.m16n8k8" MMA_TYPES
#define MMA_TWO_CHUNKS "mma.sync.aligned.m16n8k16" MMA_TYPES
#endif

/// sum[16 x 8] += a[16 x one chunk] * b[one chunk x 8]
INLINE void mma_half(float* sum, const u32* a, u32 b) {
  asm(MMA_ONE_CHUNK " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(b));
}

/// The same over two chunks.
INLINE void mma(float* sum, const u32* a, const u32* b) {
#if INSTRUCTIONS == MMA_TURING
  mma_half(sum, a, b[0]);
  mma_half(sum, a + 2, b[1]);
#else
  asm(MMA_TWO_CHUNKS " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}

#if INSTRUCTIONS == WGMMA
/// sum[64 x COLUMNS] += a * b. The operand list depends on COLUMNS, so the host writes each one.
template <int COLUMNS>
INLINE void wgmma(float* sum, u64 a, u64 b);
/// The same, with `a` in registers as mma() takes it, and summed over 16 rows of `b`.
template <int COLUMNS>
INLINE void wgmma_over_rows(float* sum, const u32* a, u64 b);

INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/// Keeps the compiler from moving a use of `value` across the instructions above.
INLINE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
#endif
