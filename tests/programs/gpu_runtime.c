/* A stand-in for a GPU's runtime library. Only the name under which it is loaded matters. */
int cudaGetDeviceCount(int *count)
{
    *count = 1;
    return 0;
}
