; Gives HIP's launches the four arguments of `cuLaunchKernelEx`, which ROCm 6 has nothing like.

; Groups, threads, shared bytes, stream, attributes and their count. The only one is "cooperative".
%Config = type { [7 x i32], ptr, ptr, i32 }

declare i32 @$hipModuleLaunchKernel(ptr, i32, i32, i32, i32, i32, i32, i32, ptr, ptr, ptr)
declare i32 @$hipModuleLaunchCooperativeKernel(ptr, i32, i32, i32, i32, i32, i32, i32, ptr, ptr)

define i32 @launch(ptr %at, ptr %function, ptr %parameters, ptr %unused_block) {
  %config = load %Config, ptr %at
  %x = extractvalue %Config %config, 0, 0
  %y = extractvalue %Config %config, 0, 1
  %z = extractvalue %Config %config, 0, 2
  %width = extractvalue %Config %config, 0, 3
  %height = extractvalue %Config %config, 0, 4
  %depth = extractvalue %Config %config, 0, 5
  %shared = extractvalue %Config %config, 0, 6
  %stream = extractvalue %Config %config, 1
  %attributes = extractvalue %Config %config, 3
  %is_plain = icmp eq i32 %attributes, 0
  br i1 %is_plain, label %plain, label %cooperative
plain:
  %status = call i32 @$hipModuleLaunchKernel(
    ptr %function, i32 %x, i32 %y, i32 %z, i32 %width, i32 %height, i32 %depth, i32 %shared,
    ptr %stream, ptr %parameters, ptr null)
  ret i32 %status
cooperative:
  %other_status = call i32 @$hipModuleLaunchCooperativeKernel(
    ptr %function, i32 %x, i32 %y, i32 %z, i32 %width, i32 %height, i32 %depth, i32 %shared,
    ptr %stream, ptr %parameters)
  ret i32 %other_status
}
