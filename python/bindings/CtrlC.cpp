#include "CtrlC.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace normc::python {
namespace {

volatile std::sig_atomic_t wasPressed = 0;
struct sigaction displaced;

void noteAndPassOn(int signal, siginfo_t *details, void *context) {
  if ((displaced.sa_flags & SA_SIGINFO) != 0)
    displaced.sa_sigaction(signal, details, context);
  else
    displaced.sa_handler(signal);
  wasPressed = 1;
}

} // namespace

CtrlC::CtrlC() {
  if (syscall(SYS_gettid) != getpid() || sigaction(SIGINT, nullptr, &displaced) != 0 ||
      displaced.sa_handler == SIG_IGN || displaced.sa_handler == SIG_DFL)
    return;
  struct sigaction noting = displaced;
  noting.sa_sigaction = noteAndPassOn;
  noting.sa_flags |= SA_SIGINFO;
  wasPressed = 0;
  flag = &wasPressed;
  sigaction(SIGINT, &noting, nullptr);
}

CtrlC::~CtrlC() {
  if (flag)
    sigaction(SIGINT, &displaced, nullptr);
}

} // namespace normc::python
