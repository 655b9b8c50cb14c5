/* A library whose table the test fills in as it is loaded. */
#include "NormRuntime/NormLibrary.h"

void forgeLibrary(NormLibrary *library);

/* NOLINTNEXTLINE(misc-use-internal-linkage): the runtime looks it up by name. */
NormLibrary normLibrary;

__attribute__((constructor)) static void onLoad(void) { forgeLibrary(&normLibrary); }
