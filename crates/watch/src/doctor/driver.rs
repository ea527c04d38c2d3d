//! The kernel's driver, and the two libraries that have to match it.

use std::fs;

use vramtrace_device::Error;

use super::diagnosis::{Diagnosis, Kind};
use crate::machine::version_text;
use crate::{Look, procfs};

const NVIDIA: &str = "0x10de";
const DISPLAY_CLASS: &str = "0x03";

/// What loading `libcuda.so.1` came to, without initialising it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CudaLibrary {
    Missing,
    /// The toolkit's, which is only for linking.
    Stub,
    Version(i32),
}

fn kernel_driver_version() -> Option<String> {
    Some(fs::read_to_string("/sys/module/nvidia/version").ok()?.trim().to_owned())
}

fn has_nvidia_card() -> bool {
    fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().any(|device| {
        let starts = |file: &str, start: &str| {
            fs::read_to_string(device.path().join(file)).is_ok_and(|text| text.starts_with(start))
        };
        starts("vendor", NVIDIA) && starts("class", DISPLAY_CLASS)
    })
}

pub fn of_missing_nvml(error: &Error) -> Diagnosis {
    match (error, kernel_driver_version()) {
        (Error::NotInstalled, Some(version)) => {
            let advice = match procfs::is_in_container() {
                true => "Start the container with access to the GPUs, and add `utility` to NVIDIA_DRIVER_CAPABILITIES.".to_owned(),
                false => format!("Install the driver's user-space libraries, version {version}."),
            };
            Diagnosis::problem(Kind::NvmlMissing, format!("Driver {version} is loaded, but NVML (libnvidia-ml.so.1) is not installed.")).advise(advice)
        }
        (Error::NotInstalled, None) if has_nvidia_card() => {
            Diagnosis::problem(Kind::NvmlMissing, "This machine has an NVIDIA card, but neither the driver nor NVML (libnvidia-ml.so.1) is installed.")
                .advise("Install NVIDIA's driver, and reboot.")
        }
        (Error::NotInstalled, None) => Diagnosis::problem(Kind::NvmlMissing, "This machine has no NVIDIA card on its PCI bus, and neither the driver nor NVML (libnvidia-ml.so.1) is installed.")
            .advise("Without a GPU, you can still read recordings, estimate a model's memory, and run programs with --simulate."),
        (Error::DriverNotLoaded, _) => Diagnosis::problem(Kind::DriverNotLoaded, "NVML is installed, but the NVIDIA driver is not loaded.")
            .advise("Try `sudo modprobe nvidia`. After a kernel upgrade, the driver's module must be rebuilt: check `dkms status`. With Secure Boot, the module must also be signed."),
        (Error::VersionMismatch, version) => {
            let loaded = version.map_or(String::new(), |version| format!(" ({version})"));
            Diagnosis::problem(Kind::DriverMismatch, format!("NVML's version does not match that of the loaded driver{loaded}."))
                .advise("This usually follows a driver upgrade, and a reboot fixes it. In a container, remove any copy of libnvidia-ml from the image.")
        }
        (Error::NoPermission, _) => Diagnosis::problem(Kind::NeedsPermission, "You do not have permission to open the NVIDIA driver.")
            .advise("Check that you are in the group that owns /dev/nvidiactl. A running container can lose its GPUs when the host reloads systemd: if so, restart the container."),
        (Error::Nvml(error), _) => Diagnosis::problem(Kind::NvmlFailed, format!("NVML does not start: {error}.")).advise("Look for the driver's messages with `dmesg | grep NVRM`."),
    }
}

pub fn of_libraries(look: &Look, cuda: CudaLibrary) -> Option<Diagnosis> {
    match (cuda, look.cuda_version) {
        (CudaLibrary::Missing, _) => Some(
            Diagnosis::problem(Kind::CudaMissing, "NVML works, but libcuda.so.1 is not installed, so no CUDA program can start.")
                .advise("Install the driver's CUDA library. In a container, add `compute` to NVIDIA_DRIVER_CAPABILITIES."),
        ),
        (CudaLibrary::Stub, _) => Some(
            Diagnosis::problem(Kind::CudaMissing, "The libcuda.so.1 that programs find is the toolkit's stub, which is only for linking.")
                .advise("Take the stubs folder out of LD_LIBRARY_PATH."),
        ),
        (CudaLibrary::Version(own), Some(drivers)) if own != drivers => Some(
            Diagnosis::note(Kind::DriverMismatch, format!("libcuda.so.1 is for CUDA {}, but the driver is for CUDA {}.", version_text(own), version_text(drivers)))
                .advise("This is expected if you use a forward-compatibility package. If programs fail with CUDA error 803 or 804, take that package's folder out of LD_LIBRARY_PATH."),
        ),
        _ => None,
    }
}
