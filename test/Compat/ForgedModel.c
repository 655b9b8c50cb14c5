/* A library whose table the test fills in as it is loaded. */
#include "NormRuntime/NormLibrary.h"

void forgeLibrary(NormLibrary *library);

NormLibrary normLibrary;

__attribute__((constructor)) static void onLoad(void) { forgeLibrary(&normLibrary); }
