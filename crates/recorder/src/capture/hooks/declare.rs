//! Turns the table's rows into functions.

/// A row has names, their arguments, and what a call means. Names that share a row are parted by `|`. After a
/// `/` comes a name's twin, in which the null stream is the calling thread's own.
macro_rules! hooks {
    ($($($name:ident $(/ $twin:ident)?)|+ ($($arguments:tt)*) => |$call:ident| $meaning:expr;)*) => {
        hooks!(@rows $($($name $(/ $twin)?)|+ => ($($arguments)*) $call $meaning;)*);
    };
    (@rows $($($name:ident $(/ $twin:ident)?)|+ => $arguments:tt $call:ident $meaning:expr;)*) => {
        hooks!(@all $($($name LEGACY $arguments $call $meaning; $($twin PER_THREAD $arguments $call $meaning;)?)+)*);
    };
    (@all $($name:ident $stream:ident ($($argument:ident: $type:ty),*) $call:ident $meaning:expr;)*) => {
        function_table! { Hooked, RealFunctions; $($name($($argument: $type),*);)* }

        impl Hooked {
            /// The address of this function's hook for each driver slot.
            pub fn hooks(self) -> [usize; DRIVER_SLOTS] {
                match self { $(Self::$name => hooks!(@one $name $stream ($($argument: $type),*) $call $meaning)),* }
            }
        }
    };
    (@one $name:ident $stream:ident ($($argument:ident: $type:ty),*) $call:ident $meaning:expr) => {{
        unsafe extern "C" fn hook<const SLOT: usize>($($argument: $type),*) -> CUresult {
            // Taken here, so that stacks start at the program's call and hold no frame of the recorder.
            let registers = Registers::here();
            // SAFETY: The program's arguments, unchanged.
            unsafe { handle(&SLOTS[SLOT], &registers, $($argument),*) }
        }
        #[inline(never)]
        #[allow(unused_unsafe, clippy::too_many_arguments)]
        unsafe fn handle(slot: &'static Slot, registers: &Registers, $($argument: $type),*) -> CUresult {
            // SAFETY: The program vouches for its arguments, and each meaning reads through them
            // only after the driver has accepted them.
            unsafe {
                let real = || slot.real.$name($($argument),*);
                let $call = Intercepted { driver: &slot.driver, registers, null_stream: Stream::$stream, real };
                $meaning
            }
        }
        [hook::<0>, hook::<1>, hook::<2>, hook::<3>].map(|hook| hook as usize)
    }};
}

pub(super) use hooks;
