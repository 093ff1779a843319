# The models are made up, and stand_in.py plays them. Put your own here.
base_url_env: PANEL_URL
# api_key_env: PANEL_KEY
parameters: {temperature: 0, max_tokens: 2000}
seats:
  - {name: first, model: alder-large, family: alder}
  - {name: second, model: alder-small, family: alder}
  - {name: third, model: birch, family: birch}
