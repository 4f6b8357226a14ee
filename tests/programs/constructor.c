/* A library whose constructor calls back into the program, which then runs with the loader's lock held. */
void while_loading(void);

__attribute__((constructor)) static void construct(void)
{
    while_loading();
}
