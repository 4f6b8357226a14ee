//! Checks what the library promises, through its public interface. Every scenario runs three ways: as threads over the
//! in-process channel, as processes over shared memory, and as processes over the SCIF stand-in. In all three, sends
//! are refused at random.

mod addressing;
mod atomics;
mod closing;
mod completion;
mod messages;
mod protection;
mod reference;
mod refusing;
#[path = "../../../tests/scif/standin.rs"]
mod standin;
mod transfers;
mod world;

/// Makes a test of each scenario for each way of running it.
#[macro_export]
macro_rules! scenarios {
    ($($name:ident: $shape:expr;)*) => {
        $crate::scenarios!(@ in_process, InProcess; $($name: $shape;)*);
        $crate::scenarios!(@ shared_memory, SharedMemory; $($name: $shape;)*);
        $crate::scenarios!(@ scif, Scif; $($name: $shape;)*);
    };
    (@ $module:ident, $over:ident; $($name:ident: $shape:expr;)*) => {
        mod $module {
            use $crate::conformance::world::{Shape, Over};
            $(
                #[test]
                fn $name() {
                    let shape: Shape = $shape;
                    shape.run(Over::$over, concat!(module_path!(), "::", stringify!($name)), super::$name);
                }
            )*
        }
    };
}
