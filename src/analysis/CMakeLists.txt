tensorpath_entry(classify USES hardware/catalogue)
tensorpath_embed(tensorpath_analysis_classify kernel_names data/kernel_names.tsv)
tensorpath_embed(tensorpath_analysis_classify triton_kernels data/triton_kernels.tsv)

tensorpath_entry(cost USES hardware/catalogue)
tensorpath_embed(tensorpath_analysis_cost cpu_ratios data/cpu_ratios.tsv)
tensorpath_embed(tensorpath_analysis_cost hard_layers data/hard_layers.tsv)
tensorpath_embed(tensorpath_analysis_cost op_times data/op_times.tsv)

tensorpath_entry(placement COLD USES analysis/cost)
tensorpath_embed(tensorpath_analysis_placement library_choices data/library_choices.tsv)

tensorpath_entry(summary USES hardware/catalogue analysis/classify LIBRARIES ${msgpack})
tensorpath_entry(step USES core/model)
tensorpath_entry(rules COLD USES analysis/classify analysis/placement analysis/step APART support)
tensorpath_entry(diff COLD USES analysis/rules)
