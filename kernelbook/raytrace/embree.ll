; Finds a ray's hits one by one in the order of (t, instance, triangle), ties included, which
; Embree's own search leaves to chance. Every t is positive, so their bits compare as they do.

; t, instance, triangle.
%Key = type { i32, i32, i32 }
; RTCIntersectArguments: flags, features, context, filter, intersect.
%Arguments = type { i32, i32, ptr, ptr, ptr }

declare void @kb_rtcIntersect1(ptr, ptr, ptr)

define internal i1 @precedes(%Key %a, %Key %b) {
  %a0 = extractvalue %Key %a, 0
  %a1 = extractvalue %Key %a, 1
  %a2 = extractvalue %Key %a, 2
  %b0 = extractvalue %Key %b, 0
  %b1 = extractvalue %Key %b, 1
  %b2 = extractvalue %Key %b, 2
  %same_t = icmp eq i32 %a0, %b0
  %same_instance = icmp eq i32 %a1, %b1
  %by_t = icmp slt i32 %a0, %b0
  %by_instance = icmp slt i32 %a1, %b1
  %by_triangle = icmp slt i32 %a2, %b2
  %by_rest = select i1 %same_instance, i1 %by_triangle, i1 %by_instance
  %result = select i1 %same_t, i1 %by_rest, i1 %by_t
  ret i1 %result
}

define internal i32 @word(ptr %words, i64 %number) {
  %place = getelementptr i32, ptr %words, i64 %number
  %word = load i32, ptr %place
  ret i32 %word
}

; RTCFilterFunctionNArguments are: valid, user data, context, ray, hit.
define internal void @filter(ptr %given) {
start:
  %all = load [5 x ptr], ptr %given
  %valid = extractvalue [5 x ptr] %all, 0
  %context = extractvalue [5 x ptr] %all, 2
  %ray = extractvalue [5 x ptr] %all, 3
  %hit = extractvalue [5 x ptr] %all, 4
  %t = call i32 @word(ptr %ray, i64 8)
  %instance = call i32 @word(ptr %hit, i64 7)
  %triangle = call i32 @word(ptr %hit, i64 5)
  %with_t = insertvalue %Key poison, i32 %t, 0
  %with_instance = insertvalue %Key %with_t, i32 %instance, 1
  %key = insertvalue %Key %with_instance, i32 %triangle, 2
  %floor_at = getelementptr i32, ptr %context, i64 3
  %best_at = getelementptr i32, ptr %context, i64 6
  %floor = load %Key, ptr %floor_at
  %best = load %Key, ptr %best_at
  %is_above = call i1 @precedes(%Key %floor, %Key %key)
  %is_below = call i1 @precedes(%Key %key, %Key %best)
  %improves = and i1 %is_above, %is_below
  br i1 %improves, label %keep, label %reject
keep:
  store %Key %key, ptr %best_at
  %pass = call i32 @word(ptr %context, i64 2)
  %is_second = trunc i32 %pass to i1
  br i1 %is_second, label %reject, label %accept
reject:
  store i32 0, ptr %valid
  ret void
accept:
  ret void
}

define internal void @search(ptr %scene, ptr %words, float %from, float %to) {
  %arguments = alloca %Arguments
  %context = getelementptr i32, ptr %words, i64 24
  %with_context = insertvalue %Arguments { i32 2, i32 -1, ptr null, ptr @filter, ptr null }, ptr %context, 2
  store %Arguments %with_context, ptr %arguments
  %near_at = getelementptr float, ptr %words, i64 3
  %far_at = getelementptr float, ptr %words, i64 8
  %near = fmul float %from, 0x3FEFFF0000000000
  %far = fmul float %to, 0x3FF0008000000000
  store float %near, ptr %near_at
  store float %far, ptr %far_at
  call void @kb_rtcIntersect1(ptr %scene, ptr %words, ptr %arguments)
  ret void
}

; The words are an RTCRayHit and, from word 24, a context: two words for Embree, whether this is
; the second pass, the floor, and the best. The first pass finds the nearest hit.
; The second accepts nothing, and so is shown all that lie within 2**-13 of it.
define void @next_hit(ptr %scene, ptr %words, ptr %unused) {
start:
  %pass_at = getelementptr i32, ptr %words, i64 26
  %floor_at = getelementptr float, ptr %words, i64 27
  %best_at = getelementptr float, ptr %words, i64 30
  %floor = load float, ptr %floor_at
  %limit = load float, ptr %best_at
  call void @search(ptr %scene, ptr %words, float %floor, float %limit)
  %geometry = call i32 @word(ptr %words, i64 18)
  %is_hit = icmp sge i32 %geometry, 0
  br i1 %is_hit, label %ties, label %done
ties:
  store i32 1, ptr %pass_at
  %best = load float, ptr %best_at
  call void @search(ptr %scene, ptr %words, float %best, float %best)
  br label %done
done:
  ret void
}
