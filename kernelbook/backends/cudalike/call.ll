; A Python built-in function that stores its arguments in a block, and then calls a C function.
; Anything out of the ordinary goes to a fallback in Python, which can raise the right error.

; The C function and its four arguments, the fallback, the block, where the stream's handle is
; and where it goes, and how many fields follow.
%Call = type { ptr, [4 x ptr], ptr, ptr, [2 x ptr], i64, [0 x %Field] }
; Its offset, whether it is a float, whether it has 64 bits, and an integer's least and greatest.
%Field = type { i64, i64, i64, i64, i64 }

declare ptr @$PyBytes_AsString(ptr)
declare i64 @$PyLong_AsLongLong(ptr)
declare double @$PyFloat_AsDouble(ptr)
declare ptr @$PyErr_Occurred()
declare void @$PyErr_Clear()
declare ptr @$PyEval_SaveThread()
declare void @$PyEval_RestoreThread(ptr)
declare ptr @$PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @$Py_BuildValue(ptr, ...)
declare float @llvm.fabs.f32(float)

define internal i1 @store_integer(ptr %object, ptr %to, %Field %field, i1 %is_wide) {
  %value = call i64 @$PyLong_AsLongLong(ptr %object)
  %least = extractvalue %Field %field, 3
  %greatest = extractvalue %Field %field, 4
  %not_below = icmp sge i64 %value, %least
  %not_above = icmp sle i64 %value, %greatest
  %fits = and i1 %not_below, %not_above
  br i1 %is_wide, label %wide, label %narrow
wide:
  store i64 %value, ptr %to, align 1
  ret i1 %fits
narrow:
  %short = trunc i64 %value to i32
  store i32 %short, ptr %to, align 1
  ret i1 %fits
}

define internal i1 @store_float(ptr %object, ptr %to, i1 %is_wide) {
  %value = call double @$PyFloat_AsDouble(ptr %object)
  br i1 %is_wide, label %wide, label %narrow
wide:
  store double %value, ptr %to, align 1
  ret i1 true
narrow:
  %short = fptrunc double %value to float
  store float %short, ptr %to, align 1
  %size = call float @llvm.fabs.f32(float %short)
  %fits = fcmp une float %size, 0x7FF0000000000000
  ret i1 %fits
}

define internal i1 @store(ptr %object, ptr %block, %Field %field) {
  %offset = extractvalue %Field %field, 0
  %float_flag = extractvalue %Field %field, 1
  %wide_flag = extractvalue %Field %field, 2
  %to = getelementptr i8, ptr %block, i64 %offset
  %is_float = trunc i64 %float_flag to i1
  %is_wide = trunc i64 %wide_flag to i1
  br i1 %is_float, label %float, label %integer
float:
  %float_fits = call i1 @store_float(ptr %object, ptr %to, i1 %is_wide)
  br label %stored
integer:
  %integer_fits = call i1 @store_integer(ptr %object, ptr %to, %Field %field, i1 %is_wide)
  br label %stored
stored:
  %fits = phi i1 [ %float_fits, %float ], [ %integer_fits, %integer ]
  %error = call ptr @$PyErr_Occurred()
  %converted = icmp eq ptr %error, null
  %ok = and i1 %fits, %converted
  ret i1 %ok
}

@no_values = private constant [1 x i8] zeroinitializer

define ptr @pack_and_call(ptr %self, ptr %values, i64 %given) {
start:
  %description = call ptr @$PyBytes_AsString(ptr %self)
  %call = load %Call, ptr %description
  %block = extractvalue %Call %call, 3
  %count = extractvalue %Call %call, 5
  %as_many = icmp eq i64 %given, %count
  br i1 %as_many, label %next, label %fall_back
next:
  %n = phi i64 [ 0, %start ], [ %following, %pack ]
  %is_done = icmp eq i64 %n, %count
  br i1 %is_done, label %launch, label %pack
pack:
  %field_at = getelementptr %Call, ptr %description, i64 0, i32 6, i64 %n
  %field = load %Field, ptr %field_at
  %object_at = getelementptr ptr, ptr %values, i64 %n
  %object = load ptr, ptr %object_at
  %ok = call i1 @store(ptr %object, ptr %block, %Field %field)
  %following = add i64 %n, 1
  br i1 %ok, label %next, label %fall_back
launch:
  %selected = extractvalue %Call %call, 4, 0
  %configured = extractvalue %Call %call, 4, 1
  %stream = load ptr, ptr %selected
  store ptr %stream, ptr %configured
  %function = extractvalue %Call %call, 0
  %a = extractvalue %Call %call, 1, 0
  %b = extractvalue %Call %call, 1, 1
  %c = extractvalue %Call %call, 1, 2
  %d = extractvalue %Call %call, 1, 3
  %thread = call ptr @$PyEval_SaveThread()
  %status = call i32 %function(ptr %a, ptr %b, ptr %c, ptr %d)
  call void @$PyEval_RestoreThread(ptr %thread)
  %succeeded = icmp eq i32 %status, 0
  br i1 %succeeded, label %done, label %fall_back
done:
  %none = call ptr (ptr, ...) @$Py_BuildValue(ptr @no_values)
  ret ptr %none
fall_back:
  call void @$PyErr_Clear()
  %fallback = extractvalue %Call %call, 2
  %result = call ptr @$PyObject_Vectorcall(ptr %fallback, ptr %values, i64 %given, ptr null)
  ret ptr %result
}
