//! Errors, and how they cross the table.

use core::mem::MaybeUninit;

use crate::abi::{Address, Code, ErrorInfo, MESSAGE_CAPACITY};
use crate::text::Text;

/// The result of a plugin call.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// A code, and a message that names the thing that failed and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

// Boxed, so that a successful `Result<()>` is one register.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    code: Code,
    message: String,
    address: Option<Address>,
}

impl Error {
    /// An error with any code but `OK`, which becomes `FAILED`.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let code = if code == Code::OK { Code::FAILED } else { code };
        Self(Box::new(Details {
            code,
            message: message.into(),
            address: None,
        }))
    }

    /// Adds the address whose access faulted.
    #[must_use]
    pub fn with_address(mut self, address: Address) -> Self {
        self.0.address = Some(address);
        self
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(mut self, doing: impl core::fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    /// The class of the failure.
    #[must_use]
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// What failed, and why.
    #[must_use]
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The address whose access faulted, if it is known.
    #[must_use]
    pub fn address(&self) -> Option<Address> {
        self.0.address
    }

    /// Makes one call through the table, giving it a place for its error.
    #[doc(hidden)]
    #[inline]
    pub fn capture(call: impl FnOnce(*mut ErrorInfo) -> Code) -> Result<()> {
        // Only the header is written: clearing the whole message would cost more than most calls.
        let mut storage = MaybeUninit::<ErrorInfo>::uninit();
        let info = storage.as_mut_ptr();
        // SAFETY: each write is to a field of `storage`.
        unsafe {
            (*info).size = size_of::<ErrorInfo>() as u32;
            (*info).has_address = 0;
            (*info).message[0] = 0;
        }
        match call(info) {
            Code::OK => Ok(()),
            // SAFETY: the header was preset, and a callee keeps the message terminated.
            code => Err(unsafe { Self::read(code, info) }),
        }
    }

    #[cold]
    unsafe fn read(code: Code, info: *const ErrorInfo) -> Self {
        // SAFETY: reading stops at the terminator, and `address` is written if it is announced.
        let (bytes, address) = unsafe {
            let message = (0..MESSAGE_CAPACITY).map(|i| (*info).message[i] as u8);
            let bytes: Vec<u8> = message.take_while(|&byte| byte != 0).collect();
            (bytes, ((*info).has_address != 0).then(|| (*info).address))
        };
        let message = if bytes.is_empty() {
            format!("the plugin failed with code {} and gave no reason", code.0)
        } else {
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Self(Box::new(Details {
            code,
            message,
            address,
        }))
    }

    /// # Safety
    /// `info` is the error argument of a call through the table.
    #[cold]
    pub(crate) unsafe fn write(&self, info: *mut ErrorInfo) -> Code {
        let mut filled = ErrorInfo::EMPTY;
        filled.has_address = self.0.address.is_some().into();
        filled.address = self.0.address.unwrap_or(0);
        filled.message.set_text(&self.0.message);
        // SAFETY: the caller of the table states the size of its storage.
        unsafe { crate::abi::write_sized(info, &filled) };
        self.0.code
    }
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}
