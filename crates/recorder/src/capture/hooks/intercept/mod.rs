//! Turns a hooked call into an entry for the session. Whatever happens, the driver's function runs exactly
//! once with the program's arguments, and its result goes back unchanged.
//!
//! In the unsafe methods, `out` and the other pointers are the call's own arguments. They are read
//! only after the driver has accepted them.

mod call;
mod code;
mod devices;
mod events;
mod graphs;
mod green;
mod init;
mod memory;
mod objects;
mod pools;
mod uses;
mod work;

pub use call::Intercepted;
pub use devices::watch;
pub use uses::End;
