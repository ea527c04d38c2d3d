//! Finds the line that asked for a block, although fusion runs the operation later and on another thread.
//!
//! A `Settle` is queued ahead of each of the program's operations, with the program's stack, and another
//! behind it. It runs on the fusion thread, where it can see which tensors own the blocks that were asked for
//! since the one before. It has a stream of its own, so it changes nothing in what is fused.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn_cubecl::CubeRuntime;
use burn_cubecl::fusion::FusionCubeRuntime;
use burn_cubecl_fusion::CubeFusionHandle;
use burn_fusion::stream::{Operation, OperationStreams};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorId};
use cubecl_common::stream_id::StreamId;
use vramtrace_recorder::capture::frameworks::adapter::Origin;

use crate::block::BlockWatch;
use crate::journal::{self, Requester};

pub type FusionClient<R> = burn_fusion::Client<FusionCubeRuntime<R>>;

const OWN_STREAM: StreamId = StreamId { value: u64::MAX };
/// How cubecl's names of its fusion threads and of its device threads begin.
const CUBECL_THREADS: [&str; 2] = ["DSU-", "DSD-"];
/// An operation that stays queued behind this many others gets no line.
const MAX_CALLS: usize = 1 << 14;
/// A batch of operations has made the block and freed it again, so it could be any of theirs.
const TEMPORARY: &str = "temporary of this or a nearby line";

/// How many requests are in the fusion threads' queues.
static UNSETTLED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_CUBECLS: bool = std::thread::current()
        .name()
        .is_some_and(|name| CUBECL_THREADS.iter().any(|start| name.starts_with(start)));
    /// On the program's threads: the first tensor ID that no `Call` of this thread covers.
    static NEXT_ID: Cell<u64> = const { Cell::new(0) };
    static HAS_QUEUED_A_CALL: Cell<bool> = const { Cell::new(false) };
    /// On a fusion thread.
    static QUEUE: RefCell<Queue> = RefCell::default();
}

pub fn is_on_programs_thread() -> bool {
    !IS_CUBECLS.with(|is_cubecls| *is_cubecls)
}

/// An operation that the program has queued.
#[derive(Clone)]
struct Call {
    stream: StreamId,
    /// Its results are among these. The rest are other threads' tensors.
    tensor_ids: Range<u64>,
    origin: Option<Origin>,
    has_run: bool,
}

/// To be called on the program's thread, after an operation has numbered its results and before it is queued.
pub fn note_call<R: CubeRuntime>(client: &FusionClient<R>) {
    let unused_id = client.create_empty_handle().value();
    let tensor_ids = NEXT_ID.replace(unused_id + 1)..unused_id;
    if !tensor_ids.is_empty() {
        let call = Call { stream: StreamId::current(), tensor_ids, origin: Origin::here(), has_run: false };
        queue(client, Settle(Some(Box::new(call))));
        HAS_QUEUED_A_CALL.set(true);
    }
}

/// To be called on the program's thread when it has queued an operation or waited for results. If it dropped
/// a tensor first, that tensor's block would have no owner.
pub fn note_return<R: CubeRuntime>(client: &FusionClient<R>) {
    if HAS_QUEUED_A_CALL.take() || UNSETTLED.load(Ordering::Relaxed) > 0 {
        queue(client, Settle(None));
    }
}

/// Returns once every block that has been asked for so far has its line.
pub fn settle_now<R: CubeRuntime>(client: &FusionClient<R>) {
    queue(client, Settle(None));
    OWN_STREAM.executes(|| client.sync(|| {}));
}

fn queue<R: CubeRuntime>(client: &FusionClient<R>, settle: Settle) {
    let description = OperationIr::Custom(CustomOpIr::new("vramtrace", &[], &[]));
    OWN_STREAM.executes(|| client.register(OperationStreams::default(), description, settle));
}

/// To be called where a block is asked for.
pub fn note_request(block: BlockWatch, stream: StreamId) {
    let key = block.key();
    let requester = if is_on_programs_thread() {
        Requester::known(Origin::here())
    } else {
        QUEUE.with_borrow_mut(|queue| queue.request(block, stream))
    };
    journal::lock().expect(key, requester);
}

#[derive(Default)]
struct Queue {
    calls: VecDeque<Call>,
    requests: Vec<(BlockWatch, StreamId, Requester)>,
}

impl Queue {
    fn request(&mut self, block: BlockWatch, stream: StreamId) -> Requester {
        // Only a fusion thread has calls, and is ever settled.
        let Some(latest) = self.calls.iter().rfind(|call| call.stream == stream) else {
            return Requester::known(None);
        };
        let requester = Requester { settled: Default::default(), latest_call: latest.origin };
        UNSETTLED.fetch_add(1, Ordering::Relaxed);
        self.requests.push((block, stream, requester.clone()));
        requester
    }

    fn settle<R: CubeRuntime>(&mut self, handles: &HandleContainer<CubeFusionHandle<R>>) {
        while let Some(&(_, stream, _)) = self.requests.first() {
            let requests: Vec<_> = self.requests.extract_if(.., |(_, own, _)| *own == stream).collect();
            let mut origins: HashMap<_, _> = requests.iter().map(|(block, ..)| (block.key(), None)).collect();
            // From the newest, so that a block that several tensors share goes to the first of them.
            for call in self.calls.iter_mut().rev().filter(|call| call.stream == stream) {
                let had_run = call.has_run;
                for handle in handles_among(handles, &call.tensor_ids) {
                    if let Some(origin) = origins.get_mut(&BlockWatch::new(&handle.handle.memory).key()) {
                        (*origin, call.has_run) = (call.origin, true);
                    }
                }
                if had_run {
                    break;
                }
            }
            let mut next = None;
            for (block, _, requester) in requests.iter().rev() {
                let own = origins[&block.key()];
                next = own.or(next);
                let nearby = || next.or(requester.latest_call).map(|origin| origin.with_remark(TEMPORARY));
                let _ = requester.settled.set(own.or_else(nearby));
            }
            UNSETTLED.fetch_sub(requests.len(), Ordering::Relaxed);
            journal::lock().pass_on();
        }
    }
}

fn handles_among<'a, H: Clone>(handles: &'a HandleContainer<H>, ids: &Range<u64>) -> Vec<&'a H> {
    if ids.end - ids.start <= handles.num_handles() as u64 {
        ids.clone().filter_map(|id| handles.get_handle_ref(&TensorId::new(id))).collect()
    } else {
        let present = handles.handle_ids().filter(|id| ids.contains(&id.value()));
        present.filter_map(|id| handles.get_handle_ref(id)).collect()
    }
}

struct Settle(Option<Box<Call>>);

impl std::fmt::Debug for Settle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("vramtrace")
    }
}

impl<R: CubeRuntime> Operation<FusionCubeRuntime<R>> for Settle {
    fn execute(&self, handles: &mut HandleContainer<CubeFusionHandle<R>>) {
        QUEUE.with_borrow_mut(|queue| {
            queue.settle(handles);
            queue.calls.extend(self.0.as_deref().cloned());
            if queue.calls.len() > MAX_CALLS {
                queue.calls.pop_front();
            }
        });
    }
}
