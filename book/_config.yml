title: U-BSN
author: the ubsn contributors
copyright: "2027"
only_build_toc_files: true
execute:
  execute_notebooks: "off" # papermill has run them
parse:
  myst_enable_extensions: [dollarmath]
html:
  home_page_in_navbar: true
  extra_footer: >-
    An independent implementation of the method of Yu, Han and Yoon (WACV 2025).
    See <a href="bibliography.html#yu-2025">their paper, code and weights</a>.
sphinx:
  recursive_update: true
  config:
    # In full, to leave out sphinx_thebe, which would load scripts from elsewhere.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_multitoc_numbering
      - sphinx_togglebutton
      - sphinx-mathjax-offline
      - sphinxarg.ext
    autodoc_preserve_defaults: true
    autodoc_member_order: bysource
    autodoc_typehints: none
    default_role: literal
    html_theme_options:
      navbar_persistent: []
    myst_heading_anchors: 3
    nb_merge_streams: true
    nb_code_prompt_hide: Hide the code
    nb_code_prompt_show: Show the code
