tensorpath_entry(cuda COLD STANDALONE USES core/base LIBRARIES ${CMAKE_DL_LIBS})
if(TENSORPATH_CONV_ONLY)
  return()
endif()
tensorpath_entry(cubin STANDALONE USES core/model)
tensorpath_entry(catalogue COLD USES core/model core/io hardware/cuda LIBRARIES
  nlohmann_json::nlohmann_json)
tensorpath_embed(tensorpath_hardware_catalogue architectures data/architectures.tsv)
tensorpath_embed(tensorpath_hardware_catalogue devices data/devices.tsv)

if(NOT highway)
  set(lacking simd)
endif()
tensorpath_entry(rounding USES hardware/catalogue LIBRARIES ${highway} WITHOUT ${lacking})
tensorpath_hot_loops(rounding/emulator.cpp rounding/rounding.cpp rounding/scalar.cpp
  rounding/simd/vector.cpp)
