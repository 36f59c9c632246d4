// Adds up the thread blocks' parts of a weight gradient in a fixed order, so that results repeat
// exactly. Needs SUMS, the floats in one part; FINISH_RUNS, the runs of 128 of them that a block
// takes; and weight_of(), a sum's place in the weights, or -1 if it stands for none.

RESIDENT_KERNEL(256, 4)
finish(GRID_CONSTANT Launch launch, const Element* x, const Element* dy, Element* result,
       const float* partial) {
  constexpr int OWN_SUMS = FINISH_RUNS * 128;
  constexpr int HELPERS = 8 / FINISH_RUNS;  // threads for each sum
  constexpr int SHARES_AT = 1024;           // what is before belongs to mend_weight()
  const u32 thread = thread_index();
  const u32 first = block_index() * OWN_SUMS;
  float shares[4] = {};
  if (const u32 index = first + thread * 4 % OWN_SUMS; index < SUMS) {
#pragma unroll 8
    for (i64 part = thread * 4 / OWN_SUMS; part < launch.ctas(); part += HELPERS) {
      const auto words =
          load_words(reinterpret_cast<const Words<4>*>(partial + part * SUMS + index));
#pragma unroll
      for (int i = 0; i < 4; ++i) shares[i] += float_from_bits(words.word[i]);
    }
  }
  store_shared(SHARES_AT + thread * 16, words_of(shares));
  sync_block();

  const auto total = [](u32 own) {
    float sum = 0;
#pragma unroll
    for (int helper = 0; helper < HELPERS; ++helper)
      sum += load_shared<float>(SHARES_AT + (helper * OWN_SUMS + own) * 4);
    return sum;
  };
  const auto place_of = [&](u32 own) { return first + own < SUMS ? weight_of(first + own) : -1; };
  bool finite = true;
#pragma unroll
  for (u32 turn = thread; turn < OWN_SUMS; turn += 256) {
    // Neighbouring threads go down a column of a product's 16 by 8 sums, as the weights often do.
    const u32 own =
        turn / 128 * 128 + turn % 8 * 16 + turn / 32 % 4 * 4 + turn / 8 % 2 * 2 + turn / 16 % 2;
    const i64 place = place_of(own);
    if (place < 0) continue;
    const float sum = total(own);
    finite &= is_finite(sum);
    store_global(result + place, narrow<false>(sum));
  }
  if (!any_in_block(!finite)) return;
#pragma unroll 1
  for (u32 own = thread % 32; own < OWN_SUMS; own += 32) {
    const i64 place = is_finite(total(own)) ? -1 : place_of(own);
    definition::mend_weight(launch, x, dy, result, place);
  }
}
