fn main() {
    // ROCr cannot unregister a fault handler, so the handler's code must never be unmapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
