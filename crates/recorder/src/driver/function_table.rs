//! Declares a list of driver functions, and a table of pointers through which to call them.

/// `$List` is an enum with a variant for each function. `$Pointers` holds their addresses in one loaded
/// driver, and has a method for each that is as safe to call as the C function.
macro_rules! function_table {
    ($List:ident, $Pointers:ident; $($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[allow(non_camel_case_types)]
        pub enum $List { $($name),* }

        impl $List {
            pub const COUNT: usize = [$(Self::$name),*].len();
            pub const ALL: [Self; Self::COUNT] = [$(Self::$name),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }

            #[cfg(test)]
            pub fn parameters(self) -> Vec<$crate::driver::c_types::Parameter> {
                match self { $(Self::$name => vec![$($crate::driver::c_types::Parameter::of::<$type>()),*]),* }
            }
        }

        /// Zero stands for a function that the driver lacks.
        pub struct $Pointers([std::sync::atomic::AtomicUsize; $List::COUNT]);

        impl $Pointers {
            pub const fn empty() -> Self {
                Self([const { std::sync::atomic::AtomicUsize::new(0) }; _])
            }

            #[inline]
            pub fn get(&self, function: $List) -> usize {
                self.0[function as usize].load(std::sync::atomic::Ordering::Acquire)
            }

            /// # Safety
            ///
            /// `address` must be zero, or the driver's function of that name.
            pub unsafe fn set(&self, function: $List, address: usize) {
                self.0[function as usize].store(address, std::sync::atomic::Ordering::Release);
            }

            $(
                #[inline]
                #[allow(non_snake_case, clippy::too_many_arguments)]
                unsafe fn $name(&self, $($argument: $type),*) -> $crate::driver::abi::CUresult {
                    use $crate::driver::abi::CUresult;
                    type Real = unsafe extern "C" fn($($type),*) -> CUresult;
                    // SAFETY: The slot holds zero or the driver's function of this name, whose
                    // signature the conformance suite checks against `cuda.h`.
                    unsafe {
                        let real = std::mem::transmute::<usize, Option<Real>>(self.get($List::$name));
                        real.map_or(CUresult::NOT_FOUND, |real| real($($argument),*))
                    }
                }
            )*
        }
    };
}

pub(crate) use function_table;
