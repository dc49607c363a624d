"""Builds a kernel around the body of a SIMT function."""

P = "!pto.ptr<i32, gm>"
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : i32" for n in (0, 1, 2, 3, 5, 7))


def kernel(body, dims=(40, 1, 1), outer=None):
    """Each thread has `%x`, its element of the first buffer, and stores `%y` to the second."""
    sizes = "\n".join(
        f"%d{axis} = arith.constant {n} : i32" for axis, n in zip("xyz", dims, strict=True)
    )
    launch = f"pto.simt_launch @body<<<%dx, %dy, %dz>>>(%in, %out) : ({P}, {P}) -> ()"
    return f"""module attributes {{pto.target_arch = "a5"}} {{
func.func @kernel(%in: {P}, %out: {P}) attributes {{pto.kernel}} {{
{sizes}
{outer or launch}
return
}}
func.func @body(%in: {P}, %out: {P}) attributes {{pto.simt_entry}} {{
{CONSTANTS}
%tid = pto.get_tid_x : i32
%i = arith.index_cast %tid : i32 to index
%x = pto.ldg %in[%i] l1cache(cache) : {P} -> i32
{body}
pto.stg %y, %out[%i] : {P}, i32
return
}}
}}"""
