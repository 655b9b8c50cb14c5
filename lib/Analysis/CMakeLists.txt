target_sources(NormTransforms PRIVATE
  ChannelAffine.cpp
  ChannelRanges.cpp
  ConcatSlices.cpp
  EliminationOrder.cpp
  FactorGraph.cpp
  HalfRange.cpp
  KnownSizes.cpp
  Repetitions.cpp
  SymbolicSizes.cpp
  WideOps.cpp)
