//! The libraries' functions that give the GPU work. Each launches one kernel through the driver's public
//! entry, with its operands as the arguments, so that whoever watches launches sees which memory it uses.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ptr::from_ref;

use super::entry;
use super::runtime::client::{Word, in_context};
use crate::model::{Handle, Setting};

/// It is no kernel that was loaded, so it takes no memory for its code.
const KERNEL: Word = 0;
/// The keys in a launch's `extra`.
const BUFFER: Word = 1;
const BUFFER_SIZE: Word = 2;
/// cuDNN's attributes that have a graph's tensors, and its workspace.
const DATA_POINTERS: u32 = 1001;
const WORKSPACE: u32 = 1003;

thread_local! {
    /// The pointers in the descriptors that the thread has set for its next call, by attribute.
    static DESCRIBED: RefCell<BTreeMap<u32, Vec<Word>>> = const { RefCell::new(BTreeMap::new()) };
}

fn setting(handle: Word, setting: Setting) -> Word {
    let value = entry::simulator().ok().and_then(|sim| sim.settings.get(&(Handle(handle), setting)).copied());
    value.unwrap_or(0) as Word
}

fn launch(name: &'static str, stream: Word, operands: &[Word]) -> u32 {
    entry::keep_distinct(name);
    let (configuration, size): ([Word; 7], _) = ([0, 0, 0, 0, stream, 0, 0], size_of_val(operands));
    let extra = [BUFFER, operands.as_ptr() as Word, BUFFER_SIZE, from_ref(&size) as Word, 0];
    // The libraries' codes are not the driver's, and the program will meet the error at its own next call.
    let _ =
        in_context(c"cuLaunchKernelEx", &[configuration.as_ptr() as Word, KERNEL, 0, extra.as_ptr() as Word]);
    0
}

/// Each has a handle first, then integers and pointers. Those with a name that starts with `_` are no operands,
/// and nor are any after the last. Floating-point arguments are not counted.
macro_rules! work_on_the_handles_stream {
    ($($($name:ident)+: $arguments:tt)*) => {$($(work_on_the_handles_stream!(@one $name $arguments);)+)*};
    (@one $name:ident ($($argument:ident)*)) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(handle: Word, $($argument: Word),*) -> u32 {
            let all = [$((stringify!($argument), $argument),)* ("workspace", setting(handle, Setting::Workspace))];
            let operands = all.map(|(name, value)| if name.starts_with('_') { 0 } else { value });
            launch(stringify!($name), setting(handle, Setting::Stream), &operands)
        }
    };
}

work_on_the_handles_stream! {
    cublasHgemm cublasSgemm_v2 cublasDgemm_v2 cublasHgemmBatched cublasSgemmBatched cublasDgemmBatched:
        (_ta _tb _m _n _k alpha a _lda b _ldb beta c)
    cublasHgemmStridedBatched cublasSgemmStridedBatched cublasDgemmStridedBatched:
        (_ta _tb _m _n _k alpha a _lda _sa b _ldb _sb beta c)
    cublasGemmEx cublasSgemmEx cublasGemmBatchedEx cublasGemmGroupedBatchedEx:
        (_ta _tb _m _n _k alpha a _ka _lda b _kb _ldb beta c)
    cublasGemmStridedBatchedEx: (_ta _tb _m _n _k alpha a _ka _lda _sa b _kb _ldb _sb beta c)
    cublasSgemv_v2 cublasDgemv_v2: (_t _m _n alpha a _lda x _incx beta y)
    cublasSgeam cublasDgeam: (_ta _tb _m _n alpha a _lda beta b _ldb c)
    cublasStrsmBatched: (_side _fill _t _diagonal _m _n alpha a _lda b)
    cublasSasum_v2 cublasDasum_v2 cublasScopy_v2: (_n x _incx y)
    cublasSdot_v2 cublasDdot_v2: (_n x _incx y _incy result)
    cublasDotEx: (_n x _kx _incx y _ky _incy result)
    cublasSscal_v2: (_n alpha x)
    curandGenerate curandGenerateUniform curandGenerateUniformDouble curandGenerateNormal curandGenerateNormalDouble
        curandGenerateLogNormal curandGenerateLogNormalDouble: (out)
    cudnnBatchNormalizationForwardInference: (_mode _alpha _beta _dx x _dy y _ds scale bias mean variance)
    cudnnBatchNormalizationForwardTrainingEx: (_mode _operation _alpha _beta _dx x _dz z _dy y _ds scale bias mean
        variance saved_mean saved_variance _activation scratch _bytes reserve)
    cudnnBatchNormalizationBackwardEx: (_mode _operation _a _b _c _d _dx x _dy y _ddy dy _ddz dz _ddx dx _ds scale bias
        d_scale d_bias saved_mean saved_variance _activation scratch _bytes reserve)
}

fn set(name: &'static str, handle: Handle, setting: Setting, value: u64) -> u32 {
    entry::call(name, || entry::simulator().map(|mut sim| _ = sim.settings.insert((handle, setting), value)))
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetWorkspace_v2(handle: Handle, workspace: u64) -> u32 {
    set("cublasSetWorkspace_v2", handle, Setting::Workspace, workspace)
}

#[unsafe(no_mangle)]
extern "C" fn curandSetStream(handle: Handle, stream: u64) -> u32 {
    set("curandSetStream", handle, Setting::Stream, stream)
}

/// A value as large as a pointer may be a bias or a scale.
#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmulDescSetAttribute(
    _of: Handle,
    attribute: u32,
    value: *const Word,
    bytes: usize,
) -> u32 {
    if bytes == size_of::<Word>() && !value.is_null() {
        // SAFETY: The caller has said that the value is that large.
        let word = unsafe { value.read_unaligned() };
        DESCRIBED.with_borrow_mut(|described| described.insert(attribute, vec![word]));
    }
    entry::call("cublasLtMatmulDescSetAttribute", || Ok(()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnBackendSetAttribute(
    _of: Handle,
    attribute: u32,
    _kind: u32,
    count: usize,
    values: *const Word,
) -> u32 {
    if [DATA_POINTERS, WORKSPACE].contains(&attribute) && !values.is_null() {
        // SAFETY: These attributes are lists of `count` pointers.
        let pointers = unsafe { std::slice::from_raw_parts(values, count) };
        DESCRIBED.with_borrow_mut(|described| described.insert(attribute, pointers.to_vec()));
    }
    entry::call("cudnnBackendSetAttribute", || Ok(()))
}

/// The frameworks make their descriptors anew for each call.
fn with_described(operands: &[Word]) -> Vec<Word> {
    DESCRIBED.take().into_values().flatten().chain(operands.iter().copied()).collect()
}

#[unsafe(no_mangle)]
extern "C" fn cudnnBackendExecute(handle: Word) -> u32 {
    launch("cudnnBackendExecute", setting(handle, Setting::Stream), &with_described(&[]))
}

macro_rules! work_on_a_given_stream {
    ($($name:ident($($argument:ident)*) => $($operand:ident)*, $stream:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: Word),*) -> u32 {
            launch(stringify!($name), $stream, &with_described(&[$($operand),*]))
        }
    )*};
}

work_on_a_given_stream! {
    cublasLtMatmul(_handle _operation alpha a _la b _lb beta c _lc d _ld _algorithm scratch _bytes stream)
        => alpha a b beta c d scratch, stream;
    cublasLtMatrixTransform(_handle _operation alpha a _la beta b _lb c _lc stream) => alpha a beta b c, stream;
}
