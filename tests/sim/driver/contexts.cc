// The API for contexts and each thread's stack of them.

#include "tests/sim/driver/allocations.h"
#include "tests/sim/driver/driver.h"
#include "tests/sim/driver/modules.h"
#include "tests/sim/driver/work.h"

namespace kcall::sim {
namespace {

void Activate(const std::shared_ptr<Context>& context) {
  context->id = NewId();
  context->active = true;
  context->legacy_stream = std::make_shared<Stream>(Stream{context});
}

// Destroys all that the context owns. Pooled memory belongs to the device.
void Deactivate(const std::shared_ptr<Context>& context) {
  Driver& driver = TheDriver();
  for (const auto& capture : std::vector(driver.captures)) {
    if (capture->streams[0]->context == context) EndCapture(*capture);
  }
  CompleteAll(*context);
  const auto owned = [&](const auto& entry) {
    return entry.second->context == context;
  };
  std::erase_if(driver.functions.objects, [&](const auto& entry) {
    return entry.second->module->context == context;
  });
  std::erase_if(driver.modules.objects, owned);
  std::erase_if(driver.streams.objects, owned);
  std::erase_if(driver.events.objects, owned);
  FreeAllocationsOf(*context);
  *context = {context->device, context->handle};
}

void RequireKnown(CUcontext handle) {
  TheDriver().contexts.Get(handle, CUDA_ERROR_INVALID_CONTEXT);
}

CUcontext CurrentHandle() {
  const std::vector<CUcontext>& stack = ThisThread().contexts;
  return stack.empty() ? nullptr : stack.back();
}

}  // namespace

std::shared_ptr<Context> GetContext(CUcontext handle) {
  const bool wants_current = !handle && CurrentHandle();
  std::shared_ptr<Context> context =
      TheDriver().contexts.Get(handle ? handle : CurrentHandle(),
                               wants_current ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                             : CUDA_ERROR_INVALID_CONTEXT);
  Require(context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

std::shared_ptr<Context> CurrentContext() {
  std::shared_ptr<Context> context = GetContext(nullptr);
  RequireHealthy(*context);
  return context;
}

KCALL_SIM_API CUresult cuDevicePrimaryCtxRetain(CUcontext* context,
                                                CUdevice ordinal) {
  return Call(__func__, [&] {
    Device& device = GetDevice(ordinal);
    Out(context) = device.primary->handle;
    ++device.primary_references;
    if (!device.primary->active) Activate(device.primary);
  });
}

KCALL_SIM_API CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal) {
  return Call(__func__, [&] {
    Device& device = GetDevice(ordinal);
    Require(device.primary_references > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--device.primary_references == 0) Deactivate(device.primary);
  });
}

// References survive, but the context is unusable until it is retained again.
KCALL_SIM_API CUresult cuDevicePrimaryCtxReset(CUdevice ordinal) {
  return Call(__func__, [&] { Deactivate(GetDevice(ordinal).primary); });
}

KCALL_SIM_API CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal,
                                                  unsigned* flags,
                                                  int* active) {
  return Call(__func__, [&] {
    Out(active) = GetDevice(ordinal).primary->active;
    Out(flags) = 0;
  });
}

KCALL_SIM_API CUresult cuCtxCreate_v4(CUcontext* handle,
                                      CUctxCreateParams* parameters,
                                      unsigned /*flags*/, CUdevice device) {
  return Call(__func__, [&] {
    GetDevice(device);
    Require(handle != nullptr);
    Require(!parameters ||
                (!parameters->execAffinityParams && !parameters->cigParams),
            CUDA_ERROR_NOT_SUPPORTED);
    const auto context = std::make_shared<Context>(Context{device});
    *handle = context->handle = TheDriver().contexts.Add(context);
    Activate(context);
    ThisThread().contexts.push_back(*handle);
  });
}

// Programs built against CUDA 12 call this one.
KCALL_SIM_API CUresult cuCtxCreate_v2(CUcontext* handle, unsigned flags,
                                      CUdevice device) {
  return cuCtxCreate_v4(handle, nullptr, flags, device);
}

KCALL_SIM_API CUresult cuCtxDestroy(CUcontext handle) {
  return Call(__func__, [&] {
    Require(handle != nullptr);
    const std::shared_ptr<Context> context = GetContext(handle);
    Require(context != GetDevice(context->device).primary,
            CUDA_ERROR_INVALID_CONTEXT);
    Deactivate(context);
    TheDriver().contexts.objects.erase(handle);
    if (CurrentHandle() == handle) ThisThread().contexts.pop_back();
  });
}

KCALL_SIM_API CUresult cuCtxPushCurrent(CUcontext handle) {
  return Call(__func__, [&] {
    RequireKnown(handle);
    ThisThread().contexts.push_back(handle);
  });
}

KCALL_SIM_API CUresult cuCtxPopCurrent(CUcontext* handle) {
  return Call(__func__, [&] {
    Require(CurrentHandle() != nullptr, CUDA_ERROR_INVALID_CONTEXT);
    SetIfWanted(handle, CurrentHandle());
    ThisThread().contexts.pop_back();
  });
}

KCALL_SIM_API CUresult cuCtxSetCurrent(CUcontext handle) {
  return Call(__func__, [&] {
    if (handle) RequireKnown(handle);
    if (CurrentHandle()) ThisThread().contexts.pop_back();
    if (handle) ThisThread().contexts.push_back(handle);
  });
}

KCALL_SIM_API CUresult cuCtxGetCurrent(CUcontext* handle) {
  return Call(__func__, [&] { Out(handle) = CurrentHandle(); });
}

KCALL_SIM_API CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return Call(__func__, [&] { Out(id) = GetContext(handle)->id; });
}

KCALL_SIM_API CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return Call(__func__, [&] { Out(device) = GetContext(handle)->device; });
}

KCALL_SIM_API CUresult cuCtxGetDevice(CUdevice* device) {
  return cuCtxGetDevice_v2(device, nullptr);
}

KCALL_SIM_API CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return Call(__func__, [&] { Synchronize(*GetContext(handle)); });
}

KCALL_SIM_API CUresult cuCtxSynchronize() {
  return cuCtxSynchronize_v2(nullptr);
}

}  // namespace kcall::sim
