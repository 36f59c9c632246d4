// Serving engines: their kernels, decoding, and attention of an older generation.
#include "analysis/classify/classify.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

using testing::AllOf;
using testing::Contains;

TEST(ServingKernels, FamiliesAreKnownWholeCutOrWithoutNamespaces) {
  const std::vector<std::pair<Unit, std::vector<std::string>>> cases{
      {Unit::matrix,
       {"void cutlass::device_kernel<flash::enable_sm90_or_later<flash::FlashAttnFwdSm90<C> > >(P)",
        "void cutlass::device_kernel<flash::enable_sm90_or_la...",
        "void device_kernel<enable_sm90_or_later<FlashAttnFwdSm90<C>>>(Params)",
        "_ZN7cutlass13device_kernelIN5flash20enable_sm90_or_laterINS1_16FlashAttnFwdSm90IiEEEEEEvv",
        "kernel_cutlass_kernel_flash_attncuteflash_fwd_sm100FlashAttentionForwardSm100_object_at_",
        "void flash_fwd_kernel<Flash_fwd_kernel_traits<128>>(Params)",
        "void flash::flash_fwd_splitkv_mla_kernel<Traits>(Params)",
        "void flashinfer::BatchPrefillWithPagedKVCacheKernel<Traits>(Params)",
        "void deep_gemm::sm90_fp8_gemm_1d2d_impl<0u, 7168u>(float*)",
        "void marlin_moe_wna16::Marlin<__half, 256>(int4 const*)",
        "bmm_Bfloat16_E2m1E2m1_Fp32_t128x8x512_s5_et128x8",
        "fused_moe_kernel",
        "kernel_batched_gemm_xdlops_bwd_weight",
        "void ck_tile::kentry<256, 1, ck_tile::GemmKernel<P> >(A)",
        "void tensorrt_llm::_v1::kernels::dsv3MinLatencyKernels::fused_a_gemm_kernel<1>(int)",
        "onnxruntime::contrib::cuda::H128::grp8_fp16::kernel_mha(int)",
        "_matmul_ogs_NNT_bf16xbf16xmxfp4_16x128x256x1",
        "void mul_mat_q<(ggml_type)12, 64>(char*)",
        "Custom_Cijk_Alik_Bljk_BBS_BH_UserArgs_MT256x256x64_MI16x16x1_SN",
        "igemm_fwd_gtcx3_nhwc_bf16_bx0_ex1_bt128x128x32_wt32x32x8_ws1x1",
        "_ZN7ck_tile6kentryILi2ENS_13FmhaFwdKernelIiEEEEvv",
        "_ZN5aiter27pa_bf16_noquant_gqa8_1tg_4wE",
        "fmoe_fp8_g1u1_subGU_256_gelu",
        "_fused_moe_kernel_mxfp4_BLOCK_SIZE_M_64_BLOCK_SIZE_N_128",
        "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_MT128x64x64_MI1...",
        "Cijk_Alik_Bljk_HHS_BH_MT128x64x64_MI16x\u2026",
        "Cijk_Alik_Bljk_F8BS_BH_Bias_SHB_HA_S_SAB_SCD_SAV_Use...",
        "void turbomind::gemm::gemm_kernel<GemmUniversal<Sm80> >(GemmParam)",
        "void turbomind::attention_kernel<AttentionUniversal<Sm80, Impl<MMA_16816, half> > >(P)",
        "void wvSplitKrc_<__half, 64, 16>(int)",
        "mfma_moe2_afp8_wfp4_bf16_t32x256x256",
        "void cutlass::device_kernel<at::cuda::detail::enable_3x_kernel_for_sm9x<cutlass::ge...",
        "void cutlass::device_kernel<sm120_blockscaled_gemm::SM120BlockScaledKernel<sm120_b...",
        "_gemm_a16_w16_kernel_BLOCK_SIZE_M_16_BLOCK_SIZE_N_16"}},
      {Unit::plain,
       {"void cutlass::device_kernel<flash::FlashAttnFwdCombine<C> >(P)",
        "void cutlass::device_kernel<flash::FlashAttnBwdPostprocessX<MMA_Atom<cute::SM90> > >(P)",
        "void cutlass::device_kernel<flash::FlashAttnFwdCombi...",
        "void device_kernel<enable_3x_kernel_for_sm90<SM90StructuredSparseCompressor<S> > >(P)",
        "void transformer_engine::dispatch::mxfp8::group_quan...",
        "void quantize_mxfp8_kernel<false, true>(CUtensorMap)",
        "void concat_and_cache_mla_kernel<half>(half*)",
        "void tensorrt_llm::_v1::kernels::fp8_blockscale_gemm::scale_1x128_kernel<half>(int)",
        "void mlx::core::cu::all_reduce<float, float, mlx::core::cu::Sum, 4>(float*)",
        "kernel_cutlass_kernel_flash_attncuteflash_fwd_combineFlashAttentionForwardCombine_object",
        "void flashinfer::BatchDecodeWithPagedKVCacheKernel<1>(Params)",
        "void vllm::paged_attention_v2_kernel<half>(float*)",
        "void vllm::act_and_mul_kernel<c10::BFloat16>(int)",
        "void transformer_engine::detail::cast_transpose_general_kernel<8>(int)",
        "liger_cross_entropy_kernel",
        "void mul_mat_vec_q<(ggml_type)12, 1>(void const*)",
        "void mul_mat_q4_K<float>(void const*)",
        "enable_if<!T7, void>::type kernel<int, int, float, cublasGemvParamsEx<int>>(T13)",
        "loop_add_fusion_2",
        "input_reduce_fusion",
        "wrapped_convert",
        "Cijk_Ailk_Bljk_SB_MT64x64x8_SN_APM1_AF0EM1",
        "Cijk_S_PostGSU4",
        "Cijk_Ailk_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT2x4x2...",
        "void turbomind::attention_kernel<AttentionUniversal<Sm70, Impl<MMA_SIMT, half> > >(P)",
        "void wvSplitK_hf_sml_<__half, 64, 2, 16, 8, 2, 1>(int)",
        "void aiter::wvSplitK_hf_<__hip_bfloat16, 64>(int)",
        "void kn_mla_reduce_v1<Traits>(Params)",
        "_fused_rms_mxfp4_quant_kernel",
        "void cuda::reduce_fused_impl<__nv_bfloat16, true, false>(int)",
        "void cuda::top2_sum_gate<32, 8, 256, 8, 4>(float const*)",
        "void deep_gemm::sm90_mega_moe_pre_dispatch_kernel<128u, true>(int)",
        "_ZN7ck_tile6kentryILi1ENS_12Rmsnorm2dFwdIiEEEEvv",
        "Im3d2Col.kd",
        "_gather_block_tables_kernel",
        "_gather_block_tables_kernel.kd",
        "_unpermute_kernel",
        "void tensorrt_llm::kernels::cuda_core_gemm::cudaCoreGemm<__half, __half, 1, 2, 128>(P)",
        "_gemm_a8w8_blockscale_reduce_kernel_BLOCK_SIZE_M_32"}},
      {Unit::communication,
       {"void deep_ep::internode_ll::dispatch<true, 7168>(void*)",
        "void vllm::mnnvl::twoshotAllreduceKernel<half>(int)",
        "mscclKernel_Sum_hip_bfloat16_Simple_false(int)",
        "void userbuffers_fp16_sum_inplace_gpu_mc_rs<8>(int)"}},
      {Unit::unknown,
       {"_fwd_kernel",
        "void cutlass::device_kernel<flash::FlashAttnFwd...",
        "void mul_mat_q...",
        "void cutlass::device_kernel<torchao::enable_3x_kernel_for_sm90_or_later<cutlass::...",
        "void cutlass::device_kernel<later::SoftmaxPostprocess<MMA_Atom<cute::SM90> > >(P)",
        "void flash::flash_fwd_splitkv...",
        "void vllm::a_later_kernel<half>(int)",
        "void vllm::fused_norm_gemm_kernel<half>(int)",
        "void transformer_engine::HadamardAmaxTmaKernel<half>(int)",
        "gemm_fusion_dot_1",
        "void wvSplitK_hf_sml_<__hip_bfloat16, 64>(int)",
        "Cijk_Ailk_Bljk_SB_MT64x64x8_M...",
        "Custom_Cijk_Alik_Bljk_BBS_BH_MT256x256x64_SN_K1",
        "gemm_no_mfma",
        "_gather_block_tables_kernel_of_mine",
        "_gather_block_ta...",
        "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT256x2...",
        "Cijk_Alik_Bljk_F8SS_BH_MT64...",
        "Cijk_S\u2026",
        "void fbgemm_gpu::gen_ai::...",
        "void onnxruntime::contrib::cuda::MoEPackedFc1SwiGLUBf16TcKernel<4>(int)",
        "void vllm::fused_mlp_silu_kernel<half>(int)",
        "aiter::fmha_bwd_hd128_d...",
        "_fused_moe_kernel_BLOCK_SIZE_M_4_BLOCK_SIZE_N_64",
        "_ZN5aiter20pa_later_noquant_gqaE",
        "_gemm_a16_w16_kernel_BLOCK_SIZE_M_4_BLOCK_SIZE_N_16"}}};
  for (const auto& [unit, names] : cases) {
    for (const std::string& name : names)
      EXPECT_EQ(name_of(classify_name(name).unit), name_of(unit)) << name;
  }
}

Json lone_kernel(const TestGpu& gpu, const std::string& op, const Json& args,
                 const TestKernel& kernel) {
  return TraceBuilder(gpu).op(op, args, {kernel}).explain()["kernels"][0];
}

TEST(ServingKernels, ATritonProductIsNotTakenOnTrustOnAnOldGpu) {
  for (const char* name : {"fused_moe_kernel", "parallel_nsa_compression_fwd_kernel"}) {
    EXPECT_EQ(lone_kernel(a100(), "op", Json::object(), {name})["unit"], "matrix") << name;
    EXPECT_EQ(lone_kernel(t4(), "op", Json::object(), {name})["unit"], "unknown") << name;
  }
}

TEST(ServingKernels, ARateBeyondOrdinaryCoresSettlesAnUnknownMatmul) {
  const Json product = linear(4096, 4096, 4096, bf16);  // 137 GFLOP
  const Json fast = lone_kernel(h200(), "aten::mm", product, {"mine", 250});
  EXPECT_EQ(fast["unit"], "matrix");
  EXPECT_EQ(fast["evidence"], "rate");
  EXPECT_EQ(lone_kernel(h200(), "aten::mm", product, {"mine", 1000})["unit"], "unknown");
  const Json two = TraceBuilder().op("aten::mm", product, {{"mine", 200}, {"other", 20}}).explain();
  EXPECT_EQ(two["totals"]["unknown_us"], 220);
}

TEST(ServingKernels, AnOpWithoutAProductSettlesItsKernel) {
  const Json kernel = lone_kernel(h200(), "_C::rms_norm", Json::object(), {"mine"});
  EXPECT_EQ(kernel["unit"], "plain");
  EXPECT_EQ(kernel["evidence"], "op");
  EXPECT_EQ(lone_kernel(h200(), "mine::norm_linear", Json::object(), {"mine"})["unit"], "unknown");
}

constexpr const char* thin_gemm = "nvjet_sm90_tst_64x8_64x16_4x1_v_bz_TNT";

/// Two layers and the vocabulary, each at 4 TB/s.
void add_decoder_pass(TraceBuilder& trace, std::int64_t rows) {
  const auto layer = [&](std::int64_t count, std::int64_t in, std::int64_t out) {
    const auto us = static_cast<double>(in * out) * (count > 100 ? 4 : 1) / 2e6;
    trace.op("aten::mm", linear(count, in, out, bf16), {{thin_gemm, us}});
  };
  for (int i = 0; i < 2; ++i) {
    layer(rows, 4000, 4000);
    layer(rows, 4000, 16000);
  }
  layer(rows > 100 ? 1 : rows, 4000, 128000);
}

TEST(MemoryBoundMatmul, GivesTheBandwidthAndTheTimeForAToken) {
  TraceBuilder trace;
  for (int pass = 0; pass < 3; ++pass) add_decoder_pass(trace, 4);
  const Json found = finding(trace.explain(), "memory-bound-matmul");
  EXPECT_THAT(words_of(found), AllOf(HasSubstr("4000 GB/s, 83.3% of this GPU's bandwidth"),
                                     HasSubstr("a token takes 336 us for each of 4 sequences"),
                                     HasSubstr("m.weight.numel() >= 64000000")));
  EXPECT_GT(found["saving_us"]["likely"], 0.2 * 3 * 336);
  EXPECT_LT(found["saving_us"]["high"], 0.5 * 3 * 336);
}

TEST(MemoryBoundMatmul, SetsPrefillBesideDecoding) {
  TraceBuilder trace;
  add_decoder_pass(trace, 1000);
  for (int pass = 0; pass < 3; ++pass) add_decoder_pass(trace, 1);
  const Json found = finding(trace.explain(), "memory-bound-matmul");
  EXPECT_THAT(words_of(found),
              AllOf(HasSubstr("Prefill's matmuls take 320 us"), HasSubstr("each of 4 tokens")));
  TraceBuilder alone;
  for (const int rows : {1, 1, 1}) add_decoder_pass(alone, rows);
  alone.op("aten::mm", linear(1, 4000, 128000, bf16), {{thin_gemm, 256}});
  // The same layers are converted in prefill: 2 x (128 x 0.486 - 4.5 - 6.1 for the input).
  EXPECT_NEAR(
      found["saving_us"]["likely"].get<double>() -
          finding(alone.explain(), "memory-bound-matmul")["saving_us"]["likely"].get<double>(),
      103, 15);
}

TEST(MemoryBoundMatmul, DoesNotAdviseFp8WhereItWouldBeSlower) {
  const Json found = finding(
      TraceBuilder().op("aten::mm", linear(1, 2048, 2048, bf16), {{thin_gemm, 6}}).explain(),
      "memory-bound-matmul");
  EXPECT_TRUE(found["saving_us"].is_null());
  EXPECT_THAT(words_of(found["fix"]), AllOf(HasSubstr("more sequences"), Not(HasSubstr("Float8"))));
}

TEST(MemoryBoundMatmul, GoesByNamesWithoutShapes) {
  const auto advice = [](const char* kernel) {
    return words_of(finding(explain_text(nvprof_summary({{kernel}})), "memory-bound-matmul"));
  };
  EXPECT_THAT(advice("void gemv2T_kernel_val<int, __half>(int)"), HasSubstr("4-bit weights"));
  EXPECT_THAT(advice("void mul_mat_vec_q<(ggml_type)12, 1>(void const*)"),
              AllOf(HasSubstr("more sequences"), Not(HasSubstr("4-bit"))));
  EXPECT_EQ(advice(kernel::hopper_gemm), "");
  EXPECT_NE(advice("void mul_mat_q<(ggml_type)12, (int)24, (bool)0>(char*)"), "");
  EXPECT_EQ(advice("void mul_mat_q<(ggml_type)8, (int)128, (bool)0>(char*)"), "");
  // A solver in fp64 has no weights to shrink.
  EXPECT_EQ(advice("void gemv2T_kernel_val<int, int, double, double>(int)"), "");
}

TEST(ServingPasses, TheEnginesMarksGiveTheTimeForAToken) {
  TraceBuilder trace;
  const auto pass = [&](const std::vector<std::string>& marks, double us) {
    for (const std::string& mark : marks) trace.begin(mark, "user_annotation");
    trace.op("graph", Json::object(), {{kernel::hopper_gemm, us}});
    for (std::size_t i = 0; i < marks.size(); ++i) trace.end();
  };
  pass({"step[EXTEND bs=2 toks=4000]"}, 8000);
  pass({"execute_context_1(90)_generation_10(10)"}, 3000);
  pass({"execute_32_context_0(sq0sk0)_generation_32(sq32sk900)", "step[DECODE bs=32]"}, 1200);
  pass({"step[DECODE bs=8]"}, 800);
  pass({"step[IDLE bs=1]"}, 5000);
  EXPECT_THAT(trace.explain()["notes"].dump(),
              AllOf(HasSubstr("1 x 8.00 ms for a pass of 4000 tokens, or 2.00 us a token"),
                    HasSubstr("mixed with decoding, as the engine marks it, takes 3.00 ms"),
                    HasSubstr("2 x 1.00 ms for a pass of 20 tokens, or 50.0 us a token")));
}

TEST(ServingKernels, MuchUnknownTimeIsNoAllClear) {
  for (const std::string cut : {"...", "\u2026"}) {
    const std::string table =
        TraceBuilder()
            .op("a", Json::object(), {{"Cijk_Alik_Bljk_BBS_BH_UserArgs_MT256x2" + cut, 30000}})
            .op("b", Json::object(), {{kernel::hopper_gemm, 70000}})
            .text();
    EXPECT_THAT(render(table, {}), AllOf(HasSubstr("No finding, but over a fifth"),
                                         HasSubstr("max_name_column_width")));
  }
}

TEST(MemoryBoundMatmul, LeavesTrainingAndTallProductsAlone) {
  TraceBuilder training;
  training.begin("autograd::engine::evaluate_function: MmBackward0");
  add_decoder_pass(training, 4);
  EXPECT_THAT(rules_in(training.end().explain()), Not(Contains("memory-bound-matmul")));
  const Json tall =
      TraceBuilder().op("aten::mm", linear(512, 4096, 4096, bf16), {{thin_gemm, 30}}).explain();
  EXPECT_THAT(rules_in(tall), Not(Contains("memory-bound-matmul")));
}

constexpr const char* flash_2 =
    "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<128, cutlass::bfloat16_t> >(P)";
constexpr const char* efficient = "fmha_cutlassF_bf16_aligned_64x128_rf_sm80(Params)";

Json attention_finding(const TestGpu& gpu, const char* kernel, std::int64_t queries = 4096,
                       bool masked = false) {
  std::vector<Dims> inputs{{2, queries, 16, 128}, {2, 4096, 16, 128}, {2, 4096, 16, 128}};
  if (masked) inputs.push_back({2, 16, queries, 4096});
  const char* op =
      kernel == flash_2 ? "aten::_flash_attention_forward" : "aten::_efficient_attention_forward";
  return finding(TraceBuilder(gpu).op(op, tensors(inputs, bf16), {{kernel, 1000}}).explain(),
                 "slow-attention");
}

TEST(SlowAttention, HopperIsToldOfCudnn) {
  const Json found = attention_finding(h200(), flash_2);
  EXPECT_THAT(words_of(found), AllOf(HasSubstr("FlashAttention-2"), HasSubstr("CUDNN_ATTENTION")));
  EXPECT_NEAR(found["saving_us"]["likely"], 495, 20);
  EXPECT_NEAR(attention_finding(h200(), efficient)["saving_us"]["likely"], 727, 20);
  const Json masked = attention_finding(h200(), efficient, 4096, true);
  EXPECT_THAT(words_of(masked), HasSubstr("CUDNN_ATTENTION"));
  EXPECT_TRUE(masked["saving_us"].is_null());
}

TEST(SlowAttention, IsSilentWhereTheKernelFitsTheGpuOrDecodes) {
  for (const TestGpu& gpu :
       {a100(), TestGpu{"NVIDIA H20", 90, 78}, TestGpu{"NVIDIA GeForce RTX 5090", 120, 170}})
    EXPECT_TRUE(attention_finding(gpu, flash_2).is_null()) << gpu.name;
  EXPECT_TRUE(attention_finding(h200(), flash_2, 1).is_null());
  EXPECT_TRUE(attention_finding(a100(), efficient, 4096, true).is_null());
  EXPECT_THAT(words_of(attention_finding(a100(), efficient)), HasSubstr("FLASH_ATTENTION"));
}

TEST(SlowAttention, OtherKernelsCanShowTheGeneration) {
  const auto rules = [](const char* beside) {
    return rules_in(explain_text(nvprof_summary({{flash_2, 50}, {beside, 50}})));
  };
  EXPECT_THAT(rules("nvjet_tst_192x192_64x4_2x1_v_bz_coopB_TNN"), Contains("slow-attention"));
  EXPECT_THAT(rules("ampere_bf16_s16816gemm_bf16_128x64_ldg8_f2f_tn"), IsEmpty());
}

TEST(ServingCollectives, GetNoAdviceForGradients) {
  const auto fix = [](const char* collective) {
    const Json report =
        TraceBuilder()
            .op("layer", Json::object(), {{kernel::hopper_gemm, 400}, {collective, 600}})
            .explain();
    return words_of(finding(report, "exposed-communication")["fix"]);
  };
  EXPECT_THAT(fix("void deep_ep::internode::combine<false, 4>(int4*)"), HasSubstr("--enable-dbo"));
  EXPECT_THAT(fix("void vllm::cross_device_reduce_1stage<half, 8>(int)"),
              HasSubstr("--tensor-parallel-size"));
  EXPECT_THAT(fix("ncclDevKernel_AllReduce_Sum_bf16_RING_LL(int)"), HasSubstr("no_sync"));
}

TEST(FormatConversion, NamesTheLibraryThatCopies) {
  const auto words = [](const char* copy, double ms) {
    return words_of(finding(explain_text(nvprof_summary({{copy, ms}, {kernel::tensor_conv, 60}})),
                            "format-conversion"));
  };
  EXPECT_THAT(words("void genericReformat::copyPackedKernel<float, __half>(int)", 40),
              HasSubstr("Reformats take 40.0%"));
  EXPECT_THAT(words("void cudnn::ops::convertTensor_kernel<float, __half>(float)", 40),
              HasSubstr("one 16-bit type"));
  EXPECT_THAT(words("void nhwcAddPaddingKernel<__half>(int)", 40), HasSubstr("multiples of 8"));
  EXPECT_EQ(words("void nhwcAddPaddingKernel<__half>(int)", 2), "");
}

}  // namespace
}  // namespace tensorpath::test
