// PJRT's entry points for errors and events.

#include <new>
#include <utility>

#include "ffi/pjrt/entry.h"

namespace kcall::pjrt {
namespace {

const Error& Unwrap(const PJRT_Error* error) {
  return *reinterpret_cast<const Error*>(error);
}

std::shared_ptr<Completion>& Unwrap(PJRT_Event* event) {
  return *reinterpret_cast<std::shared_ptr<Completion>*>(event);
}

Error ToError(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {KCALL_OUT_OF_MEMORY, "out of host memory"};
  } catch (const std::exception& error) {
    return {KCALL_INTERNAL, error.what()};
  }
}

}  // namespace

PJRT_Error* NewError(std::exception_ptr error) {
  if (!error) return nullptr;
  return reinterpret_cast<PJRT_Error*>(new Error(ToError(std::move(error))));
}

PJRT_Event* NewEvent(std::shared_ptr<Completion> completion) {
  return reinterpret_cast<PJRT_Event*>(
      new std::shared_ptr<Completion>(std::move(completion)));
}

void ServeEvents(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) {
    if (args->error) delete &Unwrap(args->error);
  };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    Give(Unwrap(args->error).what(), args->message, args->message_size);
  };
  Serve(api.PJRT_Error_GetCode, [](auto& args) {
    args.code = static_cast<PJRT_Error_Code>(Unwrap(args.error).code());
  });

  Serve(api.PJRT_Event_Destroy, [](auto& args) {
    if (args.event) delete &Unwrap(args.event);
  });
  Serve(api.PJRT_Event_IsReady,
        [](auto& args) { args.is_ready = Unwrap(args.event)->IsReady(); });
  Serve(api.PJRT_Event_Error,
        [](auto& args) { Unwrap(args.event)->ThrowIfFailed(); });
  Serve(api.PJRT_Event_Await, [](auto& args) { Unwrap(args.event)->Wait(); });
  Serve(api.PJRT_Event_OnReady, [](auto& args) {
    // The callback may destroy the event.
    const std::shared_ptr<Completion> completion = Unwrap(args.event);
    completion->OnReady([callback = args.callback,
                         data = args.user_arg](std::exception_ptr error) {
      callback(NewError(std::move(error)), data);
    });
  });
}

}  // namespace kcall::pjrt
