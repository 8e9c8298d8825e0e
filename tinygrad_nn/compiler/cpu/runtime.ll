; The fixed part of every compiled program: it walks the tables that table.py lays out.
; runtime.py fills in the names that follow a dollar sign.

%Entry = type { ptr, i64, ptr, ptr, i64, i64, ptr }  ; layouts, their count, stages, bases, busy, is long, failure flag
%Layout = type { ptr, ptr, i64, i64, ptr }           ; dtype, scalar type, ndim, flags, shape
%Stage = type { i64, i64, i64, i64, ptr, ptr, ptr }  ; parts, tiles, rows in a tile, is shared; calls: first, each, last
%Operand = type { i64, i64, i64, i64 }               ; base, offset, bytes for a row, bytes for a part
%Rows = type { i64, i64, i64 }                       ; address, count, bytes from one to the next
%Pool = type { i64, i64, i64, ptr, ptr, i64, ptr }   ; taken, parts left, parts done, stage, bases, workers, each one's
%Worker = type { i64, ptr, ptr }                     ; is asleep, lock, pool

declare void @llvm.x86.sse2.pause()

; A list of calls is: function, number of operands, operands; and so on, up to a null function.
define internal void @run_calls(ptr %calls, ptr %bases, i64 %row, i64 %part, ptr %failure) nounwind {
entry:
  %pointers = alloca [$most_operands x i64]
  br label %next
next:
  %call = phi ptr [%calls, %entry], [%following, %ready]
  %function = load ptr, ptr %call
  %is_end = icmp eq ptr %function, null
  %has_failed = load i1, ptr %failure
  %stops = or i1 %is_end, %has_failed
  br i1 %stops, label %done, label %start
start:
  %count.at = getelementptr i64, ptr %call, i64 1
  %count = load i64, ptr %count.at
  %operands = getelementptr i64, ptr %call, i64 2
  br label %address
address:
  %i = phi i64 [0, %start], [%i.next, %address]
  %slot.at = getelementptr %Operand, ptr %operands, i64 %i, i32 0
  %offset.at = getelementptr %Operand, ptr %operands, i64 %i, i32 1
  %per_row.at = getelementptr %Operand, ptr %operands, i64 %i, i32 2
  %per_part.at = getelementptr %Operand, ptr %operands, i64 %i, i32 3
  %slot = load i64, ptr %slot.at
  %offset = load i64, ptr %offset.at
  %per_row = load i64, ptr %per_row.at
  %per_part = load i64, ptr %per_part.at
  %base.at = getelementptr i64, ptr %bases, i64 %slot
  %base = load i64, ptr %base.at
  %for_rows = mul i64 %row, %per_row
  %for_parts = mul i64 %part, %per_part
  %fixed = add i64 %base, %offset
  %moving = add i64 %for_rows, %for_parts
  %pointer = add i64 %fixed, %moving
  %pointer.at = getelementptr i64, ptr %pointers, i64 %i
  store i64 %pointer, ptr %pointer.at
  %i.next = add i64 %i, 1
  %is_last = icmp eq i64 %i.next, %count
  br i1 %is_last, label %ready, label %address
ready:
  call void %function(ptr %pointers)
  %following = getelementptr %Operand, ptr %operands, i64 %count
  br label %next
done:
  ret void
}

; One core's share of a stage's tiles. The address of the failure flag is kept just before the bases.
define internal void @run_part(ptr %stage, ptr %bases, i64 %part) nounwind noinline {
entry:
  %failure.at = getelementptr ptr, ptr %bases, i64 -1
  %failure = load ptr, ptr %failure.at
  %fields = load %Stage, ptr %stage
  %parts = extractvalue %Stage %fields, 0
  %tiles = extractvalue %Stage %fields, 1
  %rows = extractvalue %Stage %fields, 2
  %first = extractvalue %Stage %fields, 4
  %each = extractvalue %Stage %fields, 5
  %last = extractvalue %Stage %fields, 6
  call void @run_calls(ptr %first, ptr %bases, i64 0, i64 %part, ptr %failure)
  %before = mul i64 %part, %tiles
  %after = add i64 %before, %tiles
  %start = udiv i64 %before, %parts
  %end = udiv i64 %after, %parts
  br label %test
test:
  %tile = phi i64 [%start, %entry], [%tile.next, %run]
  %has_more = icmp ult i64 %tile, %end
  br i1 %has_more, label %run, label %done
run:
  %tile.next = add i64 %tile, 1
  %is_last = icmp eq i64 %tile.next, %tiles
  %calls = select i1 %is_last, ptr %last, ptr %each
  %row = mul i64 %tile, %rows
  call void @run_calls(ptr %calls, ptr %bases, i64 %row, i64 %part, ptr %failure)
  br label %test
done:
  ret void
}

; Runs one of the parts that no thread has taken yet, and says whether there was one.
define internal i1 @take_part(ptr %pool) nounwind noinline {
entry:
  %left.at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  br label %look
look:
  %left = load atomic i64, ptr %left.at monotonic, align 8
  %is_empty = icmp eq i64 %left, 0
  br i1 %is_empty, label %none, label %claim
claim:
  %fewer = sub i64 %left, 1
  %attempt = cmpxchg ptr %left.at, i64 %left, i64 %fewer seq_cst monotonic
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %run, label %look
run:
  %stage.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %bases.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %done.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %stage = load ptr, ptr %stage.at
  %bases = load ptr, ptr %bases.at
  call void @run_part(ptr %stage, ptr %bases, i64 %left)
  atomicrmw add ptr %done.at, i64 1 seq_cst
  ret i1 true
none:
  ret i1 false
}

; One turn of a wait. Only a long one offers the core to others, as that can cost a whole time slice.
define internal void @relax(i64 %turn) nounwind noinline {
  $pause
  %phase = and i64 %turn, 4095
  %offers = icmp eq i64 %phase, 4095
  br i1 %offers, label %offer, label %done
offer:
  call i32 $yield()
  br label %done
done:
  ret void
}

; A worker looks for parts until a moment after the last stage, and then sleeps on its lock. It stays up
; while others finish theirs, since on a busy machine it may be woken onto the caller's own core.
define void @work(ptr %worker) nounwind {
entry:
  %fields = load %Worker, ptr %worker
  %lock = extractvalue %Worker %fields, 1
  %pool = extractvalue %Worker %fields, 2
  br label %look
look:
  %idle = phi i64 [0, %entry], [0, %look], [%idle.next, %wait], [0, %sleep]
  %found = call i1 @take_part(ptr %pool)
  br i1 %found, label %look, label %wait
wait:
  call void @relax(i64 %idle)
  %idle.next = add i64 %idle, 1
  %is_early = icmp ult i64 %idle, $patience
  %taken = load atomic i64, ptr %pool monotonic, align 8
  %is_midway = icmp ne i64 %taken, 0
  %is_patient = or i1 %is_early, %is_midway
  br i1 %is_patient, label %look, label %sleep
sleep:
  store atomic i64 1, ptr %worker seq_cst, align 8
  call i32 $PyThread_acquire_lock(ptr %lock, i32 1)
  br label %look
}

define internal void @wake_workers(ptr %pool, i64 %wanted) nounwind noinline {
entry:
  %count.at = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %workers.at = getelementptr %Pool, ptr %pool, i64 0, i32 6
  %count = load i64, ptr %count.at
  %workers = load ptr, ptr %workers.at
  br label %test
test:
  %i = phi i64 [0, %entry], [%i.next, %look], [%i.next, %wake]
  %i.next = add i64 %i, 1
  %exists = icmp ult i64 %i, %count
  %is_wanted = icmp ult i64 %i, %wanted
  %goes_on = and i1 %exists, %is_wanted
  br i1 %goes_on, label %look, label %done
look:
  %worker = getelementptr %Worker, ptr %workers, i64 %i
  %was = atomicrmw xchg ptr %worker, i64 0 seq_cst
  %was_asleep = icmp ne i64 %was, 0
  br i1 %was_asleep, label %wake, label %test
wake:
  %lock.at = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %lock = load ptr, ptr %lock.at
  call void $PyThread_release_lock(ptr %lock)
  br label %test
done:
  ret void
}

; The caller takes any part that no worker has, so the result never depends on who came.
define internal void @run_stage(ptr %stage, ptr %bases) nounwind noinline {
entry:
  %parts = load i64, ptr %stage
  %others = sub i64 %parts, 1
  %is_shared.at = getelementptr %Stage, ptr %stage, i64 0, i32 3
  %is_shared = load i1, ptr %is_shared.at
  br i1 %is_shared, label %ask, label %alone
ask:
  %was = atomicrmw xchg ptr $pool, i64 1 seq_cst
  %is_free = icmp eq i64 %was, 0
  br i1 %is_free, label %share, label %alone
alone:
  %part = phi i64 [0, %entry], [0, %ask], [%part.next, %alone]
  call void @run_part(ptr %stage, ptr %bases, i64 %part)
  %part.next = add i64 %part, 1
  %has_more = icmp ult i64 %part.next, %parts
  br i1 %has_more, label %alone, label %done
share:
  %left.at = getelementptr %Pool, ptr $pool, i64 0, i32 1
  %done.at = getelementptr %Pool, ptr $pool, i64 0, i32 2
  %stage.at = getelementptr %Pool, ptr $pool, i64 0, i32 3
  %bases.at = getelementptr %Pool, ptr $pool, i64 0, i32 4
  store ptr %stage, ptr %stage.at
  store ptr %bases, ptr %bases.at
  store atomic i64 0, ptr %done.at monotonic, align 8
  store atomic i64 %others, ptr %left.at seq_cst, align 8
  call void @wake_workers(ptr $pool, i64 %others)
  call void @run_part(ptr %stage, ptr %bases, i64 0)
  br label %wait
wait:
  %turn = phi i64 [0, %share], [%turn.next, %help]
  %finished = load atomic i64, ptr %done.at acquire, align 8
  %is_over = icmp eq i64 %finished, %others
  br i1 %is_over, label %release, label %help
help:
  call i1 @take_part(ptr $pool)
  call void @relax(i64 %turn)
  %turn.next = add i64 %turn, 1
  br label %wait
release:
  store atomic i64 0, ptr $pool release, align 8
  br label %done
done:
  ret void
}

define internal void @run_stages(ptr %stages, ptr %bases) nounwind noinline {
entry:
  br label %test
test:
  %stage = phi ptr [%stages, %entry], [%following, %run]
  %parts = load i64, ptr %stage
  %is_end = icmp eq i64 %parts, 0
  br i1 %is_end, label %done, label %run
run:
  call void @run_stage(ptr %stage, ptr %bases)
  %following = getelementptr %Stage, ptr %stage, i64 1
  br label %test
done:
  ret void
}

; The steps of a scan. Each input and output has some rows, and step t is given row t modulo their count.
define void @repeat(ptr %stages, ptr %bases, ptr %slots, i64 %count, i64 %steps) nounwind {
entry:
  br label %bind
bind:
  %step = phi i64 [0, %entry], [%step, %bind], [%step.next, %run]
  %i = phi i64 [0, %entry], [%i.next, %bind], [0, %run]
  %slot.at = getelementptr %Rows, ptr %slots, i64 %i
  %slot = load %Rows, ptr %slot.at
  %start = extractvalue %Rows %slot, 0
  %rows = extractvalue %Rows %slot, 1
  %stride = extractvalue %Rows %slot, 2
  %row = urem i64 %step, %rows
  %offset = mul i64 %row, %stride
  %base = add i64 %start, %offset
  %i.next = add i64 %i, 1
  %base.at = getelementptr i64, ptr %bases, i64 %i.next
  store i64 %base, ptr %base.at
  %is_bound = icmp eq i64 %i.next, %count
  br i1 %is_bound, label %run, label %bind
run:
  call void @run_stages(ptr %stages, ptr %bases)
  %step.next = add i64 %step, 1
  %is_over = icmp eq i64 %step.next, %steps
  br i1 %is_over, label %done, label %bind
done:
  ret void
}

; Where an array's entries are, or null unless it has just this layout. The fields are those of NumPy's
; PyArrayObject. A Python float and a NumPy scalar keep their value where an array keeps its pointer.
define internal ptr @entries_of(ptr %object, ptr %layout) nounwind {
entry:
  %wanted = load %Layout, ptr %layout
  %fields = getelementptr i8, ptr %object, i64 $object_size
  %type.at = getelementptr ptr, ptr %fields, i64 -1
  %type = load ptr, ptr %type.at
  %is_array = icmp eq ptr %type, $ndarray
  br i1 %is_array, label %array, label %scalar
scalar:
  %scalar_type = extractvalue %Layout %wanted, 1
  %is_scalar = icmp eq ptr %type, %scalar_type
  %value = select i1 %is_scalar, ptr %fields, ptr null
  ret ptr %value
array:
  %has = load { ptr, i32, ptr, ptr, ptr, ptr, i32 }, ptr %fields
  %entries = extractvalue { ptr, i32, ptr, ptr, ptr, ptr, i32 } %has, 0
  %ndim = extractvalue { ptr, i32, ptr, ptr, ptr, ptr, i32 } %has, 1
  %shape = extractvalue { ptr, i32, ptr, ptr, ptr, ptr, i32 } %has, 2
  %dtype = extractvalue { ptr, i32, ptr, ptr, ptr, ptr, i32 } %has, 5
  %flags = extractvalue { ptr, i32, ptr, ptr, ptr, ptr, i32 } %has, 6
  %dtype.wanted = extractvalue %Layout %wanted, 0
  %ndim.word = extractvalue %Layout %wanted, 2
  %flags.word = extractvalue %Layout %wanted, 3
  %ndim.wanted = trunc i64 %ndim.word to i32
  %flags.wanted = trunc i64 %flags.word to i32
  %shape.wanted = extractvalue %Layout %wanted, 4
  %flags.met = and i32 %flags, %flags.wanted
  %dtype.fits = icmp eq ptr %dtype, %dtype.wanted
  %ndim.fits = icmp eq i32 %ndim, %ndim.wanted
  %flags.fit = icmp eq i32 %flags.met, %flags.wanted
  %both = and i1 %dtype.fits, %ndim.fits
  %all = and i1 %both, %flags.fit
  br i1 %all, label %test, label %misfit
test:
  %axis = phi i32 [0, %array], [%axis.next, %compare]
  %has_more = icmp ult i32 %axis, %ndim
  br i1 %has_more, label %compare, label %fit
compare:
  %size.at = getelementptr i64, ptr %shape, i32 %axis
  %size.wanted.at = getelementptr i64, ptr %shape.wanted, i32 %axis
  %size = load i64, ptr %size.at
  %size.wanted = load i64, ptr %size.wanted.at
  %size.fits = icmp eq i64 %size, %size.wanted
  %axis.next = add i32 %axis, 1
  br i1 %size.fits, label %test, label %misfit
fit:
  ret ptr %entries
misfit:
  ret ptr null
}

; What Python calls, with the inputs and outputs as arguments and an array that holds an Entry as `self`.
; It returns 0, or 1 for an array that does not fit, 2 if an assertion failed, or 3 if another thread is inside.
define ptr @enter(ptr %self, ptr %arguments, i64 %count) nounwind {
entry:
  %entry.at = getelementptr i8, ptr %self, i64 $object_size
  %the = load ptr, ptr %entry.at
  %fields = load %Entry, ptr %the
  %layouts = extractvalue %Entry %fields, 0
  %count.wanted = extractvalue %Entry %fields, 1
  %stages = extractvalue %Entry %fields, 2
  %bases = extractvalue %Entry %fields, 3
  %busy.at = getelementptr %Entry, ptr %the, i64 0, i32 4
  %busy = atomicrmw xchg ptr %busy.at, i64 1 acquire  ; without a GIL, any two calls may overlap
  %is_long = extractvalue %Entry %fields, 5
  %failure = extractvalue %Entry %fields, 6
  %is_busy = icmp ne i64 %busy, 0
  br i1 %is_busy, label %refuse, label %count.test
refuse:
  %refusal = call ptr $PyLong_FromLongLong(i64 3)
  ret ptr %refusal
count.test:
  %count.differs = icmp ne i64 %count, %count.wanted
  br i1 %count.differs, label %done, label %test
test:
  %i = phi i64 [0, %count.test], [%i.next, %bind]
  %has_more = icmp ult i64 %i, %count
  br i1 %has_more, label %bind, label %start
bind:
  %object.at = getelementptr ptr, ptr %arguments, i64 %i
  %object = load ptr, ptr %object.at
  %layout = getelementptr %Layout, ptr %layouts, i64 %i
  %entries = call ptr @entries_of(ptr %object, ptr %layout)
  %i.next = add i64 %i, 1
  %base.at = getelementptr ptr, ptr %bases, i64 %i.next
  store ptr %entries, ptr %base.at
  %fits = icmp ne ptr %entries, null
  br i1 %fits, label %test, label %done
start:
  store i8 0, ptr %failure
  %frees_python = icmp ne i64 %is_long, 0
  br i1 %frees_python, label %long, label %short
long:
  %thread = call ptr $PyEval_SaveThread()
  call void @run_stages(ptr %stages, ptr %bases)
  call void $PyEval_RestoreThread(ptr %thread)
  br label %ran
short:
  call void @run_stages(ptr %stages, ptr %bases)
  br label %ran
ran:
  %has_failed = load i1, ptr %failure
  %outcome = select i1 %has_failed, i64 2, i64 0
  br label %done
done:
  %status = phi i64 [3, %count.test], [1, %bind], [%outcome, %ran]
  store atomic i64 0, ptr %busy.at release, align 8
  %result = call ptr $PyLong_FromLongLong(i64 %status)
  ret ptr %result
}

; A kernel that calls NumPy's own matmul loop, and so its BLAS. Operands: a, b, target, loop, sizes, strides.
define void @matmul(ptr %operands) nounwind {
  %fields = load [6 x ptr], ptr %operands
  %loop = extractvalue [6 x ptr] %fields, 3
  %sizes = extractvalue [6 x ptr] %fields, 4
  %strides = extractvalue [6 x ptr] %fields, 5
  call void %loop(ptr %operands, ptr %sizes, ptr %strides, ptr null)
  ret void
}
