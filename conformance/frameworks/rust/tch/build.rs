fn main() {
    // Nothing names a symbol of this library, so the linker would drop it, and CUDA would be "not available".
    let libraries = format!("{}/lib", std::env::var("LIBTORCH").expect("LIBTORCH names PyTorch's folder"));
    println!("cargo::rustc-link-arg=-Wl,-rpath,{libraries},--no-as-needed,-ltorch_cuda");
}
