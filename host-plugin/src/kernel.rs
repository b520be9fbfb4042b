//! Calls a function with any number of integer arguments.

use plugin_api::Address;

/// One argument, at any alignment.
pub type Argument = [u8; 8];

/// The address of a function in a loaded image.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(pub Address);

impl Kernel {
    /// # Safety
    /// The function is loaded, and sound for these arguments.
    #[inline]
    pub unsafe fn call(self, arguments: &[Argument]) {
        // SAFETY: as the caller promises, and the slice has that many arguments.
        unsafe { call(self.0, arguments.as_ptr(), arguments.len()) }
    }
}

/// Pushes all the arguments, then pops the first six into their registers. Padding above them
/// makes an even number of at least six, which leaves the stack aligned.
#[unsafe(naked)]
unsafe extern "sysv64" fn call(function: Address, arguments: *const Argument, count: usize) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov r11, rdi",
        "mov eax, edx",
        "and eax, 1",
        "lea rax, [8 * rax + 48]",
        "sub rsp, rax",
        "test rdx, rdx",
        "jz 3f",
        "2:",
        "push qword ptr [rsi + 8 * rdx - 8]",
        "dec rdx",
        "jnz 2b",
        "3:",
        "pop rdi",
        "pop rsi",
        "pop rdx",
        "pop rcx",
        "pop r8",
        "pop r9",
        // No argument is in a vector register, should the function be variadic.
        "xor eax, eax",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
