"""What `fddb360 demo` needs: made-up photos, and a folder of its own."""
