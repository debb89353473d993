//! No operation can write a matrix that it reads. These are doctests only.

/// Each call must compile with `dst` bound to another matrix, and must not with it bound to `src`.
macro_rules! cannot_alias {
    ($($name:ident: $element:ty, $call:literal;)+) => {$(
        #[doc = cannot_alias!(@test "", "other", $element, $call)]
        #[doc = cannot_alias!(@test "compile_fail", "src", $element, $call)]
        mod $name {}
    )+};
    (@test $kind:literal, $dst:literal, $element:ty, $call:literal) => {
        concat!(
            "```", $kind, "\n",
            "use cumat::*;\n",
            "let (cpu, one) = (Device::cpu(), (1, 1));\n",
            "let mut src = Matrix::<", stringify!($element), ">::zeros(&cpu, one)?;\n",
            "let (mut other, third) = (src.to_matrix()?, src.to_matrix()?);\n",
            "let dst = &mut ", $dst, ";\n",
            $call, "?;\n",
            "Ok::<(), Error>(())\n",
            "```"
        )
    };
}

cannot_alias! {
    scatter: f32, "dst.scatter_rows(&[0], &src)";
    copy_rows: f32, "dst.copy_rows(&[0], &src, &[0])";
    swap: f32, "dst.exchange_rows(&mut src, &[], &[])";
    scatter_add: f32, "dst.scatter_add_rows(&[0], &src, 1.0)";
    pool: f32, "src.gather_rows_pooled_into(&[0], &Bags::from_slice(&cpu, &[0, 1])?, Pool::sum(), dst)";
    cast: f32, "src.gather_rows_scaled_into(&[0], 1.0, dst)";
    scan: f32, "src.prefix_sum_into(Scan::along_rows(), dst)";
    concat: f32, "concat_rows_into(&[&src], dst)";
    unpack: f32, "PackPlan::new(&cpu, &[one], Align::NONE)?.unpack_into(&src, &mut [dst])";
    search: i64, "third.search_sorted_into(&src, Side::Left, dst)";
    lenient_indices: i64, "third.gather_rows_into(&Lenient::new(&src)?, dst)";
}

/// Each must compile with `first` before `second`, and must not with them the other way round. A
/// doctest that is meant to fail would pass for any mistake in it, so it needs this twin.
macro_rules! order_matters {
    ($($name:ident: $setup:literal, $first:literal, $second:literal;)+) => {$(
        #[doc = order_matters!(@test "", $setup, $first, $second)]
        #[doc = order_matters!(@test "compile_fail", $setup, $second, $first)]
        mod $name {}
    )+};
    (@test $kind:literal, $setup:literal, $first:literal, $second:literal) => {
        concat!("```", $kind, "\nuse cumat::*;\n", $setup, ";\n", $first, ";\n", $second, ";\nOk::<(), Error>(())\n```")
    };
}

order_matters! {
    the_device_cannot_write_under_a_slice:
        "let mut table = HostMatrix::<f32>::zeros(&Device::cpu(), (1, 1))?; let values = table.as_slice()?",
        "assert_eq!(values, [0.0])",
        "table.fill(1.0)?";
}
