//! Lets loops over columns use the wide registers that a portable build may not assume.
#![allow(unsafe_code)]

/// Runs `job`, compiled for AVX2 if the processor has it. Only what is inlined into it gains.
#[inline(always)]
pub(crate) fn widely<R>(job: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(job: impl FnOnce() -> R) -> R {
            job()
        }
        // SAFETY: the processor has just said that it has AVX2.
        return unsafe { with_avx2(job) };
    }
    job()
}

/// A loop that is always inlined, as that of `Vec::extend` is not.
#[inline(always)]
pub(crate) fn fill<T>(slots: &mut [T], items: impl Iterator<Item = T>) {
    for (slot, item) in slots.iter_mut().zip(items) {
        *slot = item;
    }
}
