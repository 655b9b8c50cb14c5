// What mlir-opt's --load-dialect-plugin and --load-pass-plugin look for.
#include "NormDialect/Conversion/Passes.h"
#include "NormDialect/Passes.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Norm", NORM_VERSION,
          [](mlir::DialectRegistry *registry) { mlir::norm::registerDialect(*registry); }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Norm", NORM_VERSION, [] {
            mlir::norm::registerPasses();
            mlir::norm::registerConversionPasses();
          }};
}
