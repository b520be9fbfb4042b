//! Keeps thread-locals, such as a channel's, from taking the dynamic linker's lock: see "Order and
//! completion" in `docs/plugin-abi.md`.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,--wrap=__cxa_thread_atexit_impl");
}
