; The thread pool. It is native so that a launch costs a microsecond, and it uses CPython's
; locks because they exist on every system. _pool.py fills in the $$names.
;
; The launching thread is worker 0. It publishes a job, takes chunks of it like any other worker,
; withdraws it, and waits only for those that had joined. It alone looks for interrupts.

%Job = type { ptr, ptr, ptr, i64, i64, i64, i64, ptr, i64 }
; pool, kernel, arguments, units, chunk, threads, longest chunk, scratch, its bytes for each worker
%Line = type { i64, [120 x i8] }
%Worker = type { ptr, i64, ptr, i64, [96 x i8] }
; pool, number, lock to sleep on, asleep
%Pool = type { %Line, %Line, %Line, %Line, %Line, %Line, %Line, %Line, [0 x %Worker] }
; generation, job, next unit, busy workers, stop and the job's mailbox, thread state, time of the
; last look for an interrupt, interrupted, workers

declare ptr @$PyEval_SaveThread()
declare void @$PyEval_RestoreThread(ptr)
declare i32 @$PyErr_CheckSignals()
declare i32 @$PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @$PyThread_release_lock(ptr)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
$platform

define internal i32 @poll(ptr %worker) {
  %pool = load ptr, ptr %worker
  %stop.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %number.p = getelementptr %Worker, ptr %worker, i32 0, i32 1
  %number = load i64, ptr %number.p
  %interrupted.p = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %leads = icmp eq i64 %number, 0
  br i1 %leads, label %clock, label %answer
clock:
  %looked.p = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %looked = load i64, ptr %looked.p
  %now = call i64 @nanoseconds()
  %since = sub i64 %now, %looked
  %late = icmp sgt i64 %since, 50000000
  %interrupted = load i64, ptr %interrupted.p
  %calm = icmp eq i64 %interrupted, 0
  %due = and i1 %late, %calm
  br i1 %due, label %look, label %answer
look:
  store i64 %now, ptr %looked.p
  %state.p = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %state = load ptr, ptr %state.p
  call void @$PyEval_RestoreThread(ptr %state)
  %signalled = call i32 @$PyErr_CheckSignals()
  call ptr @$PyEval_SaveThread()
  %raised = icmp ne i32 %signalled, 0
  br i1 %raised, label %interrupt, label %answer
interrupt:
  ; The exception stays set, and ctypes raises it when @launch returns.
  store i64 1, ptr %interrupted.p
  store atomic i32 1, ptr %stop.p monotonic, align 4
  br label %answer
answer:
  %failed = load atomic i32, ptr %stop.p monotonic, align 4
  %mailbox.p = getelementptr %Pool, ptr %pool, i32 0, i32 4, i32 1, i32 0
  %mailbox = load ptr, ptr %mailbox.p
  %asked.p = getelementptr i32, ptr %mailbox, i32 $stop_word
  %asked = load atomic i32, ptr %asked.p monotonic, align 4
  %stop = or i32 %failed, %asked
  ret i32 %stop
}

; Chunks are long while much is left, so that workers share fewer of a stencil's rows, and short
; near the end, so that all finish together.
define internal void @take_chunks(ptr %job, ptr %worker, i64 %number) {
  %j = load %Job, ptr %job
  %pool = extractvalue %Job %j, 0
  %kernel = extractvalue %Job %j, 1
  %arguments = extractvalue %Job %j, 2
  %units = extractvalue %Job %j, 3
  %chunk = extractvalue %Job %j, 4
  %threads = extractvalue %Job %j, 5
  %shares = mul i64 %threads, 8
  %longest = extractvalue %Job %j, 6
  %scratches = extractvalue %Job %j, 7
  %stride = extractvalue %Job %j, 8
  %offset = mul i64 %stride, %number
  %scratch = getelementptr i8, ptr %scratches, i64 %offset
  %next.p = getelementptr %Pool, ptr %pool, i32 0, i32 2
  br label %take
take:
  %taken = load atomic i64, ptr %next.p monotonic, align 8
  %left = sub i64 %units, %taken
  %share = sdiv i64 %left, %shares
  %capped = call i64 @llvm.smin.i64(i64 %share, i64 %longest)
  %length = call i64 @llvm.smax.i64(i64 %capped, i64 %chunk)
  %first = atomicrmw add ptr %next.p, i64 %length monotonic
  %some = icmp slt i64 %first, %units
  br i1 %some, label %run, label %done
run:
  %end = add i64 %first, %length
  %more = icmp slt i64 %end, %units
  %last = select i1 %more, i64 %end, i64 %units
  %status = call i32 %kernel(ptr %arguments, i64 %first, i64 %last, ptr %scratch, ptr @poll, ptr %worker)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %fail, label %ran
ran:
  br i1 %more, label %ask, label %done
ask:
  %stop = call i32 @poll(ptr %worker)
  %stopped = icmp ne i32 %stop, 0
  br i1 %stopped, label %done, label %take
fail:
  %stop.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  store atomic i32 1, ptr %stop.p monotonic, align 4
  br label %done
done:
  ret void
}

define internal void @run(ptr %job) {
entry:
  %pool = load ptr, ptr %job
  %threads.p = getelementptr %Job, ptr %job, i32 0, i32 5
  %threads = load i64, ptr %threads.p
  %job.p = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %next.p = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %busy.p = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %stop.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %leader = getelementptr %Pool, ptr %pool, i32 0, i32 8, i64 0
  %arguments.p = getelementptr %Job, ptr %job, i32 0, i32 2
  %arguments = load ptr, ptr %arguments.p
  %mailbox = load ptr, ptr %arguments
  %mailbox.p = getelementptr %Pool, ptr %pool, i32 0, i32 4, i32 1, i32 0
  store ptr %mailbox, ptr %mailbox.p
  store i64 0, ptr %next.p
  store i32 0, ptr %stop.p
  %alone = icmp eq i64 %threads, 1
  br i1 %alone, label %work, label %publish
publish:
  store atomic ptr %job, ptr %job.p seq_cst, align 8
  atomicrmw add ptr %pool, i64 1 seq_cst
  br label %wake
wake:
  %n = phi i64 [ 1, %publish ], [ %n.next, %woken ]
  %asleep.p = getelementptr %Pool, ptr %pool, i32 0, i32 8, i64 %n, i32 3
  %asleep = atomicrmw xchg ptr %asleep.p, i64 0 seq_cst
  %sleeps = icmp ne i64 %asleep, 0
  br i1 %sleeps, label %ring, label %woken
ring:
  %lock.p = getelementptr %Pool, ptr %pool, i32 0, i32 8, i64 %n, i32 2
  %lock = load ptr, ptr %lock.p
  call void @$PyThread_release_lock(ptr %lock)
  br label %woken
woken:
  %n.next = add i64 %n, 1
  %all = icmp eq i64 %n.next, %threads
  br i1 %all, label %work, label %wake
work:
  call void @take_chunks(ptr %job, ptr %leader, i64 0)
  br i1 %alone, label %done, label %withdraw
withdraw:
  store atomic ptr null, ptr %job.p seq_cst, align 8
  br label %wait
wait:
  %spins = phi i64 [ 0, %withdraw ], [ %spins.next, %pause ], [ %spins, %nap ]
  %busy = load atomic i64, ptr %busy.p seq_cst, align 8
  %idle = icmp eq i64 %busy, 0
  br i1 %idle, label %done, label %pause
pause:
  call void @pause()
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins, $leader_spins
  br i1 %patient, label %wait, label %nap
nap:
  ; Nothing releases the leader's lock, so this is a sleep of 100 microseconds.
  %own.p = getelementptr %Worker, ptr %leader, i32 0, i32 2
  %own = load ptr, ptr %own.p
  call i32 @$PyThread_acquire_lock_timed(ptr %own, i64 100, i32 0)
  call i32 @poll(ptr %leader)
  br label %wait
done:
  ret void
}

; Runs the jobs of a list that a null ends, unless it is interrupted or its mailbox says to stop.
define void @launch(ptr %jobs) {
entry:
  %first = load ptr, ptr %jobs
  %pool = load ptr, ptr %first
  %stop.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %state.p = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %interrupted.p = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %leader = getelementptr %Pool, ptr %pool, i32 0, i32 8, i64 0
  store i64 0, ptr %interrupted.p
  %state = call ptr @$PyEval_SaveThread()
  store ptr %state, ptr %state.p
  br label %run
run:
  %at = phi ptr [ %jobs, %entry ], [ %after, %ask ]
  %job = load ptr, ptr %at
  call void @run(ptr %job)
  %after = getelementptr ptr, ptr %at, i64 1
  %next = load ptr, ptr %after
  %is_last = icmp eq ptr %next, null
  br i1 %is_last, label %done, label %ask
ask:
  ; A fault ends only its own launch.
  %interrupted = load i64, ptr %interrupted.p
  %flag = trunc i64 %interrupted to i32
  store i32 %flag, ptr %stop.p
  %stop = call i32 @poll(ptr %leader)
  %stopped = icmp ne i32 %stop, 0
  br i1 %stopped, label %done, label %run
done:
  call void @$PyEval_RestoreThread(ptr %state)
  ret void
}

define void @serve(ptr %worker) {
entry:
  %w = load %Worker, ptr %worker
  %pool = extractvalue %Worker %w, 0
  %number = extractvalue %Worker %w, 1
  %lock = extractvalue %Worker %w, 2
  %asleep.p = getelementptr %Worker, ptr %worker, i32 0, i32 3
  %job.p = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %busy.p = getelementptr %Pool, ptr %pool, i32 0, i32 3
  br label %join
join:
  %seen = load atomic i64, ptr %pool seq_cst, align 8
  atomicrmw add ptr %busy.p, i64 1 seq_cst
  %job = load atomic ptr, ptr %job.p seq_cst, align 8
  %open = icmp ne ptr %job, null
  br i1 %open, label %invited, label %leave
invited:
  %threads.p = getelementptr %Job, ptr %job, i32 0, i32 5
  %threads = load i64, ptr %threads.p
  %wanted = icmp ult i64 %number, %threads
  br i1 %wanted, label %work, label %leave
work:
  call void @take_chunks(ptr %job, ptr %worker, i64 %number)
  br label %leave
leave:
  atomicrmw sub ptr %busy.p, i64 1 seq_cst
  br label %watch
watch:
  %spins = phi i64 [ 0, %leave ], [ %spins.next, %pause ]
  %generation = load atomic i64, ptr %pool monotonic, align 8
  %fresh = icmp ne i64 %generation, %seen
  br i1 %fresh, label %join, label %pause
pause:
  call void @pause()
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins, $spins
  br i1 %patient, label %watch, label %doze
doze:
  store atomic i64 1, ptr %asleep.p seq_cst, align 8
  %latest = load atomic i64, ptr %pool seq_cst, align 8
  %missed = icmp ne i64 %latest, %seen
  br i1 %missed, label %rouse, label %sleep
rouse:
  ; If the leader cleared the flag first, it also releases the lock, which has to be taken again.
  %flag = atomicrmw xchg ptr %asleep.p, i64 0 seq_cst
  %unseen = icmp ne i64 %flag, 0
  br i1 %unseen, label %join, label %sleep
sleep:
  call i32 @$PyThread_acquire_lock_timed(ptr %lock, i64 -1, i32 0)
  br label %join
}
