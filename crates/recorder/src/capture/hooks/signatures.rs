//! Has a C compiler compare the signature of each function that is hooked or called with NVIDIA's `cuda.h`.

use std::fmt::Write;
use std::process::Command;

use super::table::Hooked;
use crate::driver::Query;
use crate::driver::abi::*;
use crate::driver::arrays::*;
use crate::driver::c_types::{CType, Parameter};

#[test]
#[ignore = "needs NVIDIA's cuda.h: the conformance suite runs it"]
fn every_signature_agrees_with_cuda_h() {
    // The first line makes the header declare every variant under its own name.
    let mut code =
        String::from("#define __CUDA_API_VERSION_INTERNAL\n#include <cuda.h>\n#include <stddef.h>\n");
    // CUDA 13.4 adds this variant. cudarc's bindings give it the signature of the one before.
    code.push_str("#if CUDA_VERSION < 13040\n#define cuGraphAddNode_v3 cuGraphAddNode_v2\n#endif\n");
    let mut require =
        |condition: String| writeln!(code, "_Static_assert({condition}, \"{condition}\");").unwrap();
    let hooked = Hooked::ALL.map(|function| (function.name(), function.parameters()));
    let queries = Query::ALL.map(|function| (function.name(), function.parameters()));
    for (name, parameters) in hooked.into_iter().chain(queries) {
        if parameters.iter().any(|parameter| parameter.c_name == Word::c_name()) {
            // This compiles only if it has as many parameters, and none is a struct.
            require(format!("sizeof({name}({})) == 4", vec!["0"; parameters.len()].join(", ")));
            continue;
        }
        let list = parameters.iter().map(|parameter| &*parameter.c_name).collect::<Vec<_>>().join(", ");
        require(format!("__builtin_types_compatible_p(__typeof__({name}), CUresult ({list}))"));
        for Parameter { c_name, size } in parameters {
            require(format!("sizeof({c_name}) == {size}"));
        }
    }
    let facts = [
        ("sizeof(CUresult)", size_of::<CUresult>()),
        ("sizeof(CUuuid)", size_of::<CUuuid>()),
        ("CUDA_ERROR_INVALID_VALUE", CUresult::INVALID_VALUE.0 as usize),
        ("CU_MEMPOOL_ATTR_RELEASE_THRESHOLD", CUmemPool_attribute::RELEASE_THRESHOLD.0 as usize),
        ("offsetof(CUlaunchConfig, hStream)", std::mem::offset_of!(CUlaunchConfig, stream)),
        ("sizeof(CUDA_MEMCPY2D)", size_of::<CUDA_MEMCPY2D>()),
        ("offsetof(CUDA_MEMCPY2D, srcDevice)", std::mem::offset_of!(RectangleSide, device)),
        ("offsetof(CUDA_MEMCPY2D, dstPitch)", std::mem::offset_of!(CUDA_MEMCPY2D, to.pitch)),
        ("CU_MEMORYTYPE_UNIFIED", RectangleSide::UNIFIED as usize),
        (
            "offsetof(CUDA_RESOURCE_DESC, res.linear.devPtr)",
            std::mem::offset_of!(CUDA_RESOURCE_DESC, address),
        ),
        ("sizeof(CUmemLocation)", size_of::<CUmemLocation>()),
        ("offsetof(CUmemPoolProps, location)", std::mem::offset_of!(CUmemPoolProps, location)),
        ("CU_MEM_LOCATION_TYPE_DEVICE", CUmemLocation::device(0).kind as usize),
        ("offsetof(CUmemAllocationProp, location)", std::mem::offset_of!(CUmemAllocationProp, location)),
        (
            "offsetof(CUDA_MEM_ALLOC_NODE_PARAMS, bytesize)",
            std::mem::offset_of!(CUDA_MEM_ALLOC_NODE_PARAMS, size),
        ),
        (
            "offsetof(CUDA_MEM_ALLOC_NODE_PARAMS, dptr)",
            std::mem::offset_of!(CUDA_MEM_ALLOC_NODE_PARAMS, pointer),
        ),
        ("offsetof(CUDA_ARRAY_DESCRIPTOR, Format)", std::mem::offset_of!(CUDA_ARRAY_DESCRIPTOR, format)),
        ("offsetof(CUDA_ARRAY3D_DESCRIPTOR, Flags)", std::mem::offset_of!(CUDA_ARRAY3D_DESCRIPTOR, flags)),
        ("CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT", CUmemPool_attribute::RESERVED.0 as usize),
        ("CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH", CUmemPool_attribute::RESERVED_HIGH.0 as usize),
        ("CU_MEMPOOL_ATTR_USED_MEM_CURRENT", CUmemPool_attribute::USED.0 as usize),
        ("CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT", CUgraphMem_attribute::RESERVED.0 as usize),
        ("CU_STREAM_CAPTURE_MODE_RELAXED", CUstreamCaptureMode::RELAXED.0 as usize),
        ("CU_STREAM_CAPTURE_STATUS_ACTIVE", CUstreamCaptureStatus::ACTIVE.0 as usize),
        ("CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", CUresult::CAPTURE_INVALIDATED.0 as usize),
        ("offsetof(CUgraphNodeParams, alloc)", std::mem::offset_of!(CUgraphNodeParams, allocation)),
        ("offsetof(CUgraphNodeParams, free.dptr)", std::mem::offset_of!(CUgraphNodeParams, allocation)),
        (
            "offsetof(CUDA_MEM_ALLOC_NODE_PARAMS_v2, dptr)",
            std::mem::offset_of!(CUDA_MEM_ALLOC_NODE_PARAMS, pointer),
        ),
        ("CU_GRAPH_NODE_TYPE_MEM_ALLOC", CUgraphNodeParams::ALLOCATES as usize),
        ("CU_GRAPH_NODE_TYPE_MEM_FREE", CUgraphNodeParams::FREES as usize),
        ("CUDA_ERROR_NOT_PERMITTED", CUresult::NOT_PERMITTED.0 as usize),
        ("CUDA_ERROR_NOT_SUPPORTED", CUresult::NOT_SUPPORTED.0 as usize),
        ("CU_MEMORYTYPE_HOST", MEMORY_TYPE_HOST as usize),
        ("CU_POINTER_ATTRIBUTE_MEMORY_TYPE", CUpointer_attribute::MEMORY_TYPE.0 as usize),
        ("CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL", CUpointer_attribute::DEVICE_ORDINAL.0 as usize),
        ("CUDA_ERROR_OUT_OF_MEMORY", CUresult::OUT_OF_MEMORY.0 as usize),
    ];
    facts.into_iter().for_each(|(name, value)| require(format!("{name} == {value}")));

    let dir = tempfile::tempdir().unwrap();
    let source = dir.path().join("signatures.c");
    std::fs::write(&source, code).unwrap();
    let prefix =
        std::env::var("VRAMTRACE_NVIDIA_DIR").expect("VRAMTRACE_NVIDIA_DIR is set by conformance/run");
    let compiler =
        Command::new("cc").args(["-fsyntax-only", &format!("-I{prefix}/include")]).arg(source).output();
    let compiler = compiler.unwrap();
    assert!(compiler.status.success(), "{}", String::from_utf8_lossy(&compiler.stderr));
}
