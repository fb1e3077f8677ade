add_library(kcall_support INTERFACE)
target_link_libraries(kcall_support INTERFACE
  kcall_options absl::span absl::status absl::statusor absl::strings)
