//! cubecl's CUDA runtime and device, under types of this crate's.

use std::cell::Cell;
use std::sync::{Once, OnceLock};

use cubecl::cuda;
use cubecl::ir::TargetProperties;
use cubecl::zspace::{Shape, Strides};
use cubecl_common::device::{Device, DeviceId};
use cubecl_runtime::client::ComputeClient;
use cubecl_runtime::runtime::Runtime;
use vramtrace_recorder::{launch, linked};

use crate::origins::{self, FusionClient};
use crate::server::Server;
use crate::upkeep;

/// For each device.
static FUSION_CLIENTS: [OnceLock<FusionClient<CudaRuntime>>; 256] = [const { OnceLock::new() }; _];

thread_local! {
    static IS_IN_ADAPTER: Cell<bool> = const { Cell::new(false) };
}

/// The same as `burn::backend::cuda::CudaDevice`.
#[derive(Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CudaDevice {
    /// As CUDA numbers it.
    pub index: usize,
}

impl CudaDevice {
    /// The device with this number.
    pub fn new(index: usize) -> Self {
        Self { index }
    }

    /// Does nothing on cubecl's own threads, or for the clones that `work` itself makes.
    fn on_programs_thread(&self, work: fn(&FusionClient<CudaRuntime>)) {
        let is_wanted = linked::is_on() && origins::is_on_programs_thread() && !std::thread::panicking();
        if is_wanted && !IS_IN_ADAPTER.replace(true) {
            upkeep::start(|| FUSION_CLIENTS.iter().flat_map(OnceLock::get).for_each(origins::settle_now));
            if let Some(client) = FUSION_CLIENTS.get(self.index) {
                work(client.get_or_init(|| FusionClient::load(self)));
            }
            IS_IN_ADAPTER.set(false);
        }
    }
}

// An operation clones its device for each result, just before it is queued, and drops a clone afterwards. These
// two are the only code of this crate's that runs on the program's thread then.
impl Clone for CudaDevice {
    fn clone(&self) -> Self {
        join_launcher();
        self.on_programs_thread(origins::note_call);
        Self::new(self.index)
    }
}

impl Drop for CudaDevice {
    fn drop(&mut self) {
        if FUSION_CLIENTS.get(self.index).is_some_and(|client| client.get().is_some()) {
            self.on_programs_thread(origins::note_return);
        }
    }
}

impl std::fmt::Debug for CudaDevice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        cuda::CudaDevice::new(self.index).fmt(formatter)
    }
}

impl Device for CudaDevice {
    fn from_id(id: DeviceId) -> Self {
        Self::new(cuda::CudaDevice::from_id(id).index)
    }

    fn to_id(&self) -> DeviceId {
        cuda::CudaDevice::new(self.index).to_id()
    }
}

impl burn_backend::DeviceOps for CudaDevice {}

/// The same as `cubecl::cuda::CudaRuntime`.
#[derive(Clone, Debug)]
pub struct CudaRuntime;

impl Runtime for CudaRuntime {
    type Compiler = cuda::CudaCompiler;
    type Server = Server;
    type Device = CudaDevice;

    fn client(device: &CudaDevice) -> ComputeClient<Self> {
        join_launcher();
        ComputeClient::load(device)
    }

    fn name(_: &ComputeClient<Self>) -> &'static str {
        "cuda"
    }

    fn require_array_lengths() -> bool {
        cuda::CudaRuntime::require_array_lengths()
    }

    fn max_cube_count() -> (u32, u32, u32) {
        cuda::CudaRuntime::max_cube_count()
    }

    fn can_read_tensor(shape: &Shape, strides: &Strides) -> bool {
        cuda::CudaRuntime::can_read_tensor(shape, strides)
    }

    fn target_properties() -> TargetProperties {
        cuda::CudaRuntime::target_properties()
    }

    fn enumerate_devices(type_id: u16, info: &()) -> Vec<DeviceId> {
        join_launcher();
        cuda::CudaRuntime::enumerate_devices(type_id, info)
    }
}

/// Under `vramtrace record`, has the recorder that is linked with this crate take the recording over.
fn join_launcher() {
    static JOINED: Once = Once::new();
    JOINED.call_once(|| {
        if std::env::var_os(launch::OUTPUT_VARIABLE).is_some() {
            // The launcher's recording outlasts this handle, and the program can still call `start` itself.
            drop(vramtrace::builder().start());
        }
    });
}
